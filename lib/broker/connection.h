// A lasting link to the broker, with requests and subscriptions that outlive one TCP connection.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <thread>

#include "lib/broker/flow.h"
#include "lib/broker/message.h"
#include "lib/broker/profile.h"

namespace rollq {

struct ConnectionState;
struct Route;

/// A cut loses the message that is on its way, and nothing else on the link can overtake it.
constexpr std::size_t kLargestPart = std::size_t{256} << 10;

/// The most messages that one transfer has on their way, however small they are.
constexpr std::size_t kMaxPartsInFlight = 256;

/// Its handler is called until it is destroyed, across reconnections.
class Subscription {
 public:
  Subscription(std::shared_ptr<ConnectionState> state, std::shared_ptr<Route> route)
      : state_(std::move(state)), route_(std::move(route)) {}
  Subscription(Subscription&&) noexcept = default;
  Subscription& operator=(Subscription&&) = delete;
  ~Subscription();

 private:
  std::shared_ptr<ConnectionState> state_;
  std::shared_ptr<Route> route_;
};

/// The answer to a request that has been sent. Get it once.
class Reply {
 public:
  /// With how many more bytes have come over the link.
  using OnBytes = std::function<void(std::size_t)>;

  Reply(std::shared_ptr<ConnectionState> state, std::uint64_t number, std::future<Message> answer);
  Reply(Reply&&) noexcept = default;
  Reply& operator=(Reply&&) = delete;
  ~Reply();

  /// Throws UnavailableError if the link breaks, or if the broker is silent for Timing::request,
  /// not counting the time that messages queue on the link. Throws InputError if the credentials
  /// do not allow the request.
  Message get() { return wait(false, {}); }

  /// Waits as `get` does, for a part of a transfer, which may also queue unseen at a leaf node.
  Message get_part(const OnBytes& on_bytes = {}) { return wait(true, on_bytes); }

 private:
  Message wait(bool is_part, const OnBytes& on_bytes);
  bool is_ready(Duration limit) const;

  std::shared_ptr<ConnectionState> state_;
  std::uint64_t number_;
  std::future<Message> answer_;
};

/// A link to the broker that dials again for ever, with back-off. Any thread may call it.
/// Nothing is kept for later while it is down: an old acknowledgement could name a new message.
class Connection {
 public:
  /// Returns at once. Replies come to subjects under `inbox`. A link whose writes may take long
  /// names as `control` one whose writes do not, through which it learns that it is alive.
  Connection(const Profile& profile, const Timing& timing, const std::string& name,
             const std::string& inbox, const Connection* control = nullptr);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  const Timing& timing() const;

  bool is_up() const;

  /// Whether the profile lists several servers, which it dials in turn.
  bool is_to_cluster() const;

  /// False if the server that it has dialled is known to have JetStream itself.
  bool may_pass_a_leaf() const;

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

  [[nodiscard]] Subscription subscribe(const std::string& subject, MessageHandler handler);

  /// A subject that only this link hears, to put tokens under.
  std::string new_inbox() const;

  /// Empty if the broker does not answer.
  std::optional<Duration> round_trip();

  /// Whether all that the broker had sent by `time` has arrived or is lost. If that is not known,
  /// it asks, so that a later call can tell.
  bool has_caught_up_to(Time time);

  /// Requests and their answers count by themselves.
  Flow& sending();
  Flow& receiving();

  /// How far its transfers are, if they take long. Otherwise it is empty.
  std::string progress() const;

  /// The most bytes to put in one message.
  std::size_t part_size() const;

  /// The size of a part, but no more than lets `count` messages pass in good time at the link's
  /// rate.
  std::size_t paced_size(std::size_t count = 1) const;

 private:
  std::shared_ptr<ConnectionState> state_;
  std::thread dialler_;
};

}  // namespace rollq
