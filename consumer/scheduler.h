// Decides which queue each free part of a worker pulls from. It does no I/O and reads no clock.
//
// Resources are reserved before a pull, so a task never waits inside a worker. With one queue to
// serve, pulls wait at the broker. With several, the worker pulls briefly where it has heard of
// work: by priority first, then for the job that has lately used the least of this worker.
#pragma once

#include <map>
#include <optional>

#include "lib/broker/resources.h"
#include "lib/broker/timing.h"
#include "schema/presence_generated.h"
#include "schema/queue_generated.h"

namespace rollq {

class Scheduler {
 public:
  struct Pull {
    std::uint64_t id = 0;
    std::string queue;
    Duration expires{};
  };

  /// Resources held for a task that has come.
  struct Slot {
    std::uint64_t id = 0;
    int gpu = -1;
    std::shared_ptr<const wire::QueueT> queue;
  };

  Scheduler(const wire::PresenceT& self, const Timing& timing);

  /// All the queues that there are; it serves those that `self` may and can.
  void set_queues(const std::vector<wire::QueueT>& listed, const wire::PresenceT& self, Time now);
  void hear_of_work(const std::string& queue);
  void hear_of_no_work(const std::string& queue);

  /// Leaves the queue to other workers for a heartbeat, or until it hears of new work there.
  void make_way(const std::string& queue, Time now);

  /// The pulls to send now.
  std::vector<Pull> plan(Time now, Duration round_trip);

  /// The broker had nothing for it.
  void end_pull(std::uint64_t id, Time now);
  void end_overdue_pulls(Time now);

  /// The link broke, and the broker forgot them.
  void forget_pulls();

  /// A task came, with `waiting` more behind it. Empty if it cannot be run now.
  std::optional<Slot> accept(const std::string& name, std::int64_t waiting, Time now);
  void release(std::uint64_t slot, Time now);

  /// When `plan` may have something to do, even if nothing happens before.
  Time next_deadline(Time now) const;

  /// Without what is only reserved for pulls.
  Resources unused() const;
  bool serves_any() const { return !queues_.empty(); }

 private:
  struct Queue {
    std::shared_ptr<const wire::QueueT> listing;
    /// How many tasks it is thought to hold.
    std::int64_t expected = 1;
    std::uint64_t notices = 0;
    /// When to look although none is expected: a task that comes again brings no notice.
    Time look_at;
    Duration patience{};
    Time shunned_until;
    double usage = 0;
  };

  struct Holding {
    std::string queue;
    Reservation reservation;
    bool running = false;
    /// The deadline of a pull.
    Time deadline;
    std::uint64_t notices = 0;
  };

  using Rank = std::tuple<bool, int, double, std::size_t, double>;

  void charge(Time now);
  std::int64_t open_pulls(const std::string& queue) const;
  bool wants_pull(const std::string& name, const Queue& queue, Time now) const;
  Rank rank(const Queue& queue, Time now) const;
  /// Among those that need no GPU, unless `gpus`.
  Queue* choose(Time now, bool gpus);
  void drop(std::map<std::uint64_t, Holding>::iterator holding);

  Timing timing_;
  Resources all_;
  Resources free_;
  std::map<std::string, Queue> queues_;
  std::map<std::uint64_t, Holding> holdings_;
  std::uint64_t last_id_ = 0;
  Time charged_;
};

}  // namespace rollq
