// What a worker has pulled, from its arrival to its acknowledgement.
#pragma once

#include <atomic>
#include <set>

#include "consumer/scheduler.h"
#include "lib/broker/broker.h"
#include "lib/broker/jetstream.h"
#include "lib/core/awake_clock.h"
#include "lib/core/mailbox.h"

namespace rollq {

/// One thread performs it; any other may stop, renew or describe it.
class Lease {
 public:
  virtual ~Lease() = default;

  /// Without a slot it can only be handed back.
  void assign(Scheduler::Slot slot) { slot_ = std::move(slot); }
  const std::optional<Scheduler::Slot>& slot() const { return slot_; }
  const std::string& queue() const { return queue_; }

  /// Runs it and stores its answer. Calls `computed` once, when it needs its slot no longer.
  /// Never throws.
  virtual void perform(const std::function<void()>& computed) = 0;

  /// It goes back to be done elsewhere, or if `wanted` is false, is dropped.
  void stop(bool wanted);

  /// How long a stop may take, after which the worker calls `abandon` and exits.
  virtual Duration time_to_stop() const = 0;
  virtual void abandon() {}

  /// Its queue is no longer listed.
  virtual void hear_of_closing() {}
  /// Nobody waits for these copies of tasks any more: see name_of_copy.
  virtual void hear_of_withdrawals(const std::set<std::string>& /*copies*/) {}
  /// Somebody has asked for one of this worker's commands to be stopped.
  virtual void hear_of_stop() {}

  /// Once it is computed: whether to leave its queue to other workers for a moment.
  bool makes_way() const { return makes_way_; }

  /// Keeps its lease.
  void renew() { answer_broker(Acknowledgement::still_working); }

  /// Only one thread may call this, which remembers what it last saw.
  wire::ActivityT describe(Time now);

 protected:
  enum class Phase : std::uint8_t { fetching, rebuilding, running, sending, checking };
  enum class Stop : std::uint8_t { no, hand_back, drop };

  Lease(Broker& broker, const Message& delivery, std::string queue)
      : broker_(broker), receipt_(delivery.reply), queue_(std::move(queue)) {}

  /// With its job, the job's name and its kind.
  virtual wire::ActivityT identity() const = 0;

  void answer_broker(Acknowledgement kind) { acknowledge(broker_.control(), receipt_, kind); }

  void hand_back_after(Duration delay) {
    acknowledge_again_after(broker_.control(), receipt_, delay);
  }

  /// Throws UnavailableError.
  void throw_if_stopped() const;

  Broker& broker_;
  std::optional<Scheduler::Slot> slot_;
  std::atomic<Phase> phase_ = Phase::running;
  std::atomic<Stop> stop_ = Stop::no;
  Bell stopped_;
  std::atomic<bool> makes_way_ = false;
  /// The broker has no room for what it has to store.
  std::atomic<bool> is_refused_ = false;
  /// Signs of progress: steps of the work itself, and parts of a transfer.
  std::atomic<std::int64_t> steps_ = 0;
  std::atomic<std::int64_t> parts_ = 0;

 private:
  std::string receipt_;
  std::string queue_;
  std::int64_t last_signs_ = 0;
  AwakeClock held_{broker_.timing().heartbeat()};
  AwakeClock still_{broker_.timing().heartbeat()};
};

}  // namespace rollq
