// Who is there: heartbeats, timed on the clock of whoever hears them.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "lib/broker/broker.h"
#include "lib/core/periodic.h"
#include "schema/presence_generated.h"

namespace rollq {

/// Sends what `describe` returns at each heartbeat and roll call, and a farewell at the end.
class Heartbeat {
 public:
  Heartbeat(Broker& broker, std::function<wire::PresenceT()> describe);
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() { stop(); }

  /// Returns once the broker has the farewell.
  void stop();

  /// The least of the last few, in seconds.
  double round_trip() const { return round_trip_; }

 private:
  void send(bool leaving);
  void measure_round_trip();

  Broker& broker_;
  std::function<wire::PresenceT()> describe_;
  bool stopped_ = false;
  std::deque<double> round_trips_;
  std::atomic<double> round_trip_ = 0;
  std::atomic<double> slowest_round_trip_ = 0;
  /// Apart from the beats, which must not wait for an answer over a congested link.
  Periodic measurements_;
  Periodic beats_;
  Subscription roll_calls_;
};

/// The workers and learners that have been heard lately. Any thread may call it.
class Roster {
 public:
  static constexpr std::size_t kMaxMembers = 20'000;

  explicit Roster(Broker& broker);

  /// By id. One whose heartbeats are too new to read has only its id, role and a note as version.
  std::vector<wire::PresenceT> members();

  /// Whether everyone has had time to answer since the link last came up. Until then, a member's
  /// absence says nothing.
  bool is_complete();

  /// Waits until near members have answered, which takes less than being sure of all.
  void wait_for_answers();

 private:
  struct Member {
    wire::PresenceT presence;
    Time heard;
  };

  void hear(const Message& message);
  void call_roll_after_dial();

  Broker& broker_;
  std::mutex mutex_;
  std::map<std::string, Member> members_;
  std::uint64_t called_on_dial_ = 0;
  Time called_;
  Time asked_ = Clock::now();
  Subscription heartbeats_;
};

}  // namespace rollq
