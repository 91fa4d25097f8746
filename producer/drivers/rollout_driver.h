// Turns orders for batches and evaluations into tasks, and their results into batches in lane
// order, or for A3C in the order in which they come.
#pragma once

#include "producer/drivers/async_lanes.h"
#include "producer/drivers/batch.h"
#include "producer/drivers/sampling_plan.h"
#include "producer/drivers/task_board.h"

namespace rollq {

enum class RolloutUse : std::uint8_t { training, collection };

class RolloutDriver : public Driver {
 public:
  /// Called from inside `on`. Batches come once each, and in order.
  struct Listeners {
    std::function<void(Batch)> batch;
    std::function<void(Evaluated)> evaluation;
    std::function<void(EnvSpec)> description;
  };

  RolloutDriver(std::string job, JobSettings settings, const Timing& timing, Listeners listeners,
                RolloutUse use = RolloutUse::training);

  /// Asks a worker what the environment's agents see and do. Order it at most once.
  Actions order_description(Time now);

  /// Before the first batch is ordered: one for each policy that trains.
  void expect_rows(std::vector<RowForm> forms) { forms_ = std::move(forms); }

  /// Order batches one after another, and each update's evaluation once.
  Actions order_batch(const BatchOrder& order, Time now);
  Actions order_evaluation(std::int64_t update, const PolicySet& policies, Time now);

  Actions on(const Event& event, Time now) override;
  DriverStatus status(Time now) const override;

  /// How many things it remembers: this does not grow with the length of a job.
  std::size_t records() const {
    return batches_.size() + rollouts_->records() + (evaluations_ ? evaluations_->records() : 0);
  }

 private:
  struct OpenBatch {
    std::vector<Batch> lanes;
    int missing = 0;
  };

  /// With the environment's source, if that is too large to travel inside a request.
  PolicySet with_source(PolicySet blobs) const;
  void add_rollout(std::int64_t id, const PolicySet& policies, Bytes request, LaneHistory history,
                   Time now, Actions& actions);
  void issue_due_lanes(Time now, Actions& actions);
  Batch checked_fragment(const wire::ResultT& result, int lane) const;
  void accept_rollout(const wire::ResultT& result, const TaskTimes& times);
  void accept_evaluation(const wire::ResultT& result) const;
  void deliver_batches(Time now);

  std::string job_;
  JobSettings settings_;
  Timing timing_;
  Listeners listeners_;
  RolloutUse use_;
  SharedBlob source_;
  std::vector<RowForm> forms_;
  std::unique_ptr<Board> rollouts_;
  std::optional<TaskBoard> evaluations_;
  std::optional<TaskBoard> description_;
  std::map<std::int64_t, OpenBatch> batches_;
  std::optional<AsyncLanes> async_;
  /// Whole, and not yet passed on.
  std::vector<Batch> arrived_;
  /// When the learner got each batch that it has not yet replaced, and when it last ordered one.
  std::deque<Time> delivered_;
  Time ordered_;
};

}  // namespace rollq
