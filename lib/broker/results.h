// The way back from workers to the driver that gave them their tasks.
#pragma once

#include <deque>
#include <mutex>

#include "lib/broker/broker.h"
#include "lib/broker/chunks.h"
#include "schema/result_generated.h"
#include "schema/started_generated.h"

namespace rollq {

/// `token` is the task's `results`.
void send_started(Broker& broker, const std::string& token, wire::StartedT started);

/// Sends one encoded Result, and remembers how far it has come.
class ResultSender {
 public:
  ResultSender(Broker& broker, const std::string& token, Bytes result);

  /// Returns once the broker has stored it. After UnavailableError, a next call goes on from there.
  /// `on_progress` runs after each chunk but the last, and may throw.
  void send(const std::function<void()>& on_progress);

  bool is_slow() const { return transfer_.is_slow(Clock::now()); }

 private:
  Broker& broker_;
  std::string subject_;
  Bytes result_;
  Flow::Transfer transfer_;
  std::string name_;
  std::size_t stored_ = 0;
  Time last_stored_;
  /// The sizes of the chunks after those. Each may have arrived, so it is sent again as it was.
  std::deque<std::size_t> unconfirmed_;
};

/// Removes the consumer behind `token`, and what waits for it.
void close_results(Broker& broker, const std::string& token);

/// Receives for one driver. Its listeners run on the client's threads.
class ResultInbox {
 public:
  struct Listeners {
    std::function<void(wire::StartedT)> started;
    std::function<void(wire::ResultT)> result;
    /// With what is wrong with a message that was dropped.
    std::function<void(const std::string&)> damaged;
  };

  ResultInbox(Broker& broker, Listeners listeners);

  /// Receives under a token that was never used before. Throws UnavailableError.
  void open(const std::string& token);

  /// Call at least every heartbeat: it asks again if the broker has forgotten that it was asked.
  void keep_pulling();

 private:
  void on_started(const Message& message) const;
  void on_delivery(const Message& message);
  void on_status(const Message& message);
  void pull_more();

  Broker& broker_;
  Listeners listeners_;
  std::string inbox_;

  std::mutex mutex_;
  std::string token_;
  ChunkJoiner joiner_;
  std::uint64_t pulls_ = 0;
  /// How many the open pull may still bring, and when to stop believing that it will.
  int expected_ = 0;
  Time deadline_;
  Flow::Mark pulled_;
  /// The most that the server lets one pull ask for.
  std::int64_t most_in_pull_;
  std::size_t largest_chunk_ = 0;
  bool has_backlog_ = false;
  std::uint64_t dial_ = 0;
  Time dialled_;

  Subscription deliveries_;
  std::optional<Subscription> notices_;
};

}  // namespace rollq
