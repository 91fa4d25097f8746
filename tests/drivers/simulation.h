// A real RolloutDriver and SamplingPlan between a fake learner and a fake cluster. It gives the
// driver the events that DriverRunner does, and notes each promise that the driver breaks.
#pragma once

#include <fmt/ranges.h>

#include "producer/drivers/rollout_driver.h"
#include "tests/drivers/fake_cluster.h"

namespace rollq {

struct Workload {
  int lanes = 4;
  int lag = 1;
  /// Lanes are of one environment each, and so many of them have a second.
  int larger_lanes = 0;
  int max_tasks = 0;
  int evaluate_every = 0;
  /// For each environment of a task, give or take the share `noise`.
  double task_seconds = 0.1;
  double noise = 0.02;
  double update_seconds = 0;
  /// With 0 it has no end, and its batches are not compared with those by definition.
  int updates = 0;
  /// Its environments are hosted, and each episode lasts so many tasks.
  bool pinned = false;
  int episode_turns = 3;
};

class Simulation {
 public:
  Simulation(const Workload& workload, std::uint64_t seed);

  Timeline timeline;
  FakeCluster cluster;

  /// Each stops early when the job is done or has failed, or a promise is broken.
  void run_for(double duration);
  /// Returns the updates a second, from the next update to the first after `duration` more.
  double measure_rate(double duration, int least_updates);

  /// Another learner goes on from the last saved plan, also after a failure.
  void replace_learner();

  bool is_pinned() const { return workload_.pinned; }
  bool is_done() const;
  std::int64_t updates() const { return std::ssize(policies_) - 1; }
  /// What the driver failed the job with.
  const std::string& failure() const { return failure_; }
  /// The first promise that the driver broke.
  const std::string& broken_promise() const { return broken_promise_; }
  DriverStatus status() const { return driver_->status(timeline.now()); }
  std::size_t records() const { return driver_->records(); }
  /// Copies published for each task ordered.
  double copies_per_task() const { return 1.0 * published_ / ordered_; }
  /// Of the pinned lanes' tasks, how many have carried a history.
  std::int64_t histories_sent() const { return histories_sent_; }
  /// The most times that one driver published one task.
  int most_attempts() const { return most_attempts_; }
  /// The most workers that died or froze with one task.
  int most_losses() const;

 private:
  struct Saved {
    std::int64_t updates = 0;
    Bytes plan;
    std::set<std::int64_t> evaluations;
  };

  /// The tasks of one kind that the driver has no result for.
  struct Outstanding {
    std::set<std::int64_t> tasks;
    Time progress;
  };

  bool is_running() const { return !is_done() && failure_.empty() && broken_promise_.empty(); }
  void require(bool kept, const char* promise);

  void turn();
  void use_broker();
  void open_outlet();
  void look_around();
  void receive(const Event& event);
  void take(Actions actions);
  void note_published(const action::Publish& publish);

  void order(const BatchOrder& batch);
  void evaluate(std::int64_t update);
  void on_batch(Batch batch);
  void on_evaluated(const Evaluated& evaluated);
  void start_update();
  void finish_update();

  Workload workload_;
  JobSettings job_;
  Timing timing_;
  RandomStream random_;
  std::vector<SharedBlob> expected_;

  std::unique_ptr<RolloutDriver> driver_;
  int epoch_ = 0;
  bool has_outlet_ = false;
  int inspected_on_dial_ = 0;
  Time inspected_;
  Time looked_;
  Time last_result_;
  Actions outbox_;

  SamplingPlan plan_;
  std::vector<SharedBlob> policies_;
  std::deque<Batch> batches_;
  std::set<std::int64_t> evaluations_;
  Saved saved_;

  std::int64_t next_batch_ = 0;
  Outstanding rollouts_;
  Time evaluations_progress_;
  std::int64_t ordered_ = 0;
  std::int64_t published_ = 0;
  int most_attempts_ = 0;
  std::int64_t histories_sent_ = 0;
  std::string failure_;
  std::string broken_promise_;
};

inline void join_several(Simulation& simulation, int count, Traits traits = {}) {
  for (int i = 0; i < count; ++i) simulation.cluster.join(traits);
}

inline std::string notes_of(const Simulation& simulation) {
  return fmt::format("{}", fmt::join(simulation.status().notes, "; "));
}

}  // namespace rollq
