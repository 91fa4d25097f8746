// A broker and its workers on a fake clock. It follows consumer/worker.cpp and JetStream: pulls are
// served oldest first and outlive a change of listing, and a task not renewed is delivered again.
#pragma once

#include <deque>
#include <list>
#include <set>

#include "lib/broker/timing.h"
#include "lib/core/random.h"
#include "producer/drivers/driver.h"
#include "tests/drivers/fake_work.h"
#include "tests/drivers/timeline.h"

namespace rollq {

enum class Flaw : std::uint8_t { none, fails, damages, hands_back, hangs };

struct Traits {
  /// Its tasks take so many times as long.
  double slowness = 1;
  double round_trip = 0.0002;
  int slots = 1;
  Flaw flaw = Flaw::none;
};

/// The chance of each mishap, for each message.
struct Mishaps {
  double lost_notice = 0;
  double late_notice = 0;
  double repeated_result = 0;
  double lost_acknowledgement = 0;
  double lost_publish = 0;
  double late_listing = 0;
};

class FakeCluster {
  struct Copy {
    action::Publish publish;
    int generation = 0;
    int deliveries = 0;
    Time lease_end;
  };
  using SharedCopy = std::shared_ptr<Copy>;

  struct Run {
    SharedCopy copy;
    Time since;
    /// The driver cannot know of it, or had reason to think it lost.
    bool hidden = false;
    double rebuild_seconds = 0;
  };

 public:
  struct Worker {
    std::string id;
    Traits traits;
    bool alive = true;
    bool frozen = false;
    bool draining = false;
    /// It has returned an error or a damaged result.
    bool has_failed = false;
    /// Tasks that it took from the main queue of rollouts, or for its pinned lanes.
    int rollouts = 0;
    KeptStates kept;

    std::set<std::string> served;
    int dial = 0;
    int listing_seen = 0;
    int open_pulls = 0;
    /// Goes up when it forgets its pulls.
    int round = 0;
    std::list<std::shared_ptr<Run>> runs;
    std::vector<std::function<void()>> after_thaw;
  };

  FakeCluster(Timeline& timeline, std::uint64_t seed);

  /// Seconds of work in a task, on a worker of slowness 1.
  std::function<double(const TaskOrder&)> length;
  /// The id of a task that kills any worker that runs it.
  std::optional<std::int64_t> poison;
  Mishaps mishaps;

  Worker& join(Traits traits);
  void kill(Worker& worker);
  void freeze(Worker& worker, double duration);
  /// It finishes its tasks first, unless it is to `hand_back`.
  void drain(Worker& worker, bool hand_back);
  void stop_broker(double duration, bool emptied);
  std::deque<Worker>& workers() { return workers_; }

  // As a DriverRunner sees the broker.
  bool is_up() const { return timeline_.now() >= back_at_; }
  int dials() const { return dials_; }
  /// Removes all queues, and from now on passes notices and results to `receive`.
  void open(std::function<void(const Event&)> receive);
  void list(const action::ListQueue& listing);
  void close(const action::CloseQueue& closing);
  void publish(const action::Publish& publish);
  std::optional<std::vector<event::QueueEmpty>> inspect() const;
  event::Fleet fleet();

  /// The most rollouts that ever ran at once, without hidden ones.
  int most_running() const { return most_running_; }
  /// The most copies of one task that ever waited in one queue for their first delivery.
  int most_waiting_copies() const { return most_waiting_copies_; }
  /// How many open queues hold a copy of the task.
  int queues_with(std::int64_t task) const;
  /// How often a worker has rebuilt a pinned lane that it had not played since its queue opened.
  int moves() const { return moves_; }
  /// How many copies of a task were on a worker when that died or froze.
  int losses(std::int64_t task) const { return static_cast<int>(losses_.count(task)); }

 private:
  struct Queue {
    action::ListQueue listing;
    std::deque<SharedCopy> waiting;
    std::vector<SharedCopy> held;
  };

  struct Pull {
    Worker* worker = nullptr;
    std::set<std::string> queues;
    int round = 0;
    Time expires;
  };

  bool happens(double chance) { return chance > 0 && random_.uniform() < chance; }
  void on_worker(Worker& worker, double delay, std::function<void()> work);
  void to_broker(const Worker& worker, std::function<void()> work);

  void dispatch();
  void redeliver();
  void announce(Worker& worker);
  void store(const SharedCopy& copy, const wire::ResultT& result);
  void forward(int generation, const std::shared_ptr<const Event>& result, double delay);

  void beat(Worker& worker);
  void pull(Worker& worker);
  void pull_afresh(Worker& worker);
  void take(Worker& worker, const SharedCopy& copy, bool hidden);
  void send_notice(const Worker& worker, Run& run);
  void finish(Worker& worker, const std::shared_ptr<Run>& run);
  void answer(Worker& worker, const SharedCopy& copy, wire::ResultT result);
  void lose_runs(Worker& worker);
  void leave_if_drained(Worker& worker);

  Timeline& timeline_;
  Timing timing_;
  RandomStream random_;
  std::deque<Worker> workers_;

  std::map<std::string, Queue> queues_;
  std::list<Pull> pulls_;
  std::map<std::string, std::pair<wire::PresenceT, Time>> roster_;
  std::function<void(const Event&)> receive_;
  int generation_ = 0;
  int listings_ = 0;
  int stored_results_ = 0;
  int dials_ = 1;
  bool was_emptied_ = false;
  Time back_at_ = Timeline::kStart;

  int most_running_ = 0;
  int moves_ = 0;
  int most_waiting_copies_ = 0;
  std::multiset<std::int64_t> losses_;
};

}  // namespace rollq
