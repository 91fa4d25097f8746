#pragma once

#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "lib/broker/message.h"
#include "lib/broker/profile.h"
#include "lib/broker/timing.h"

namespace rollq {

struct ConnectionState;
struct Route;

/// Its handler is called until it is destroyed, across reconnections.
class Subscription {
 public:
  explicit Subscription(std::shared_ptr<Route> route) : route_(std::move(route)) {}
  Subscription(Subscription&&) noexcept = default;
  Subscription& operator=(Subscription&&) = delete;
  ~Subscription();

 private:
  std::shared_ptr<Route> route_;
};

/// The answer to a request that has been sent.
class Reply {
 public:
  Reply(std::shared_ptr<ConnectionState> state, std::uint64_t number, std::future<Message> answer);
  Reply(Reply&&) noexcept = default;
  Reply& operator=(Reply&&) = delete;
  ~Reply();

  /// Call once. Throws UnavailableError if the link breaks, or after Timing::request from now, and
  /// InputError if the credentials do not allow the request.
  Message get();

 private:
  std::shared_ptr<ConnectionState> state_;
  std::uint64_t number_;
  std::future<Message> answer_;
};

/// A link to the broker that dials again for ever, with back-off. Any thread may call it.
/// Nothing is kept for later while it is down: an old acknowledgement could name a new message.
class Connection {
 public:
  /// Returns at once. Replies come to subjects under `inbox`.
  Connection(const Profile& profile, const Timing& timing, const std::string& name,
             const std::string& inbox);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  bool is_up() const;

  /// Whether the profile lists several servers, which it dials in turn.
  bool is_to_cluster() const;

  /// Whether it is up, once it is, or a dial has failed, or `limit` has passed.
  bool wait_until_up(Duration limit) const;

  /// Why it is down, with what to check. Empty while it is up, and during the first dial.
  std::string problem() const;

  /// How often it has come up.
  std::uint64_t dials() const;

  /// False if the link is down.
  bool publish(const std::string& subject, ByteView data, const std::string& reply = "");

  /// Throws UnavailableError if the link is down.
  Reply request(const std::string& subject, ByteView data, const Headers& headers = {});

  /// Make few: the broker goes on sending until the link ends.
  [[nodiscard]] Subscription subscribe(const std::string& subject, MessageHandler handler);

  /// A subject that only this link hears, to put tokens under.
  std::string new_inbox() const;

  /// Empty if the broker does not answer.
  std::optional<Duration> round_trip();

  /// The most bytes to put in one message.
  std::size_t part_size() const;

 private:
  std::shared_ptr<ConnectionState> state_;
  std::thread dialler_;
};

}  // namespace rollq
