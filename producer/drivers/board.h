// Sees each task of one kind through to exactly one accepted result. Its subclasses decide where
// the copies go.
#pragma once

#include <functional>
#include <set>

#include "producer/drivers/worker_stats.h"

namespace rollq {

/// A task whose worker vanishes this often is taken to be the cause, and fails the job.
constexpr int kMaxTaskLosses = 5;

struct BoardSettings {
  /// Letters only.
  std::string queue;
  wire::RequirementsT requirements;
  Pipeline pipeline;
  std::string job;
};

/// Seconds in the life of one copy of a task.
struct TaskTimes {
  double queue = 0;
  double transfer = 0;
  /// From a worker's taking it to its result's arrival.
  double taken = 0;
};

/// What a rollout's worker says that it needed to make the lane's environments, and to rebuild
/// their episodes.
struct SetUpTimes {
  double start = 0;
  double rebuild = 0;
};

SetUpTimes set_up_times_of(const wire::ResultT& result, const TaskTimes& times);

class Board {
 public:
  /// Takes the first result of a task. If it throws FormatError, that result counts as a failure.
  using Accept = std::function<void(const wire::ResultT&, const TaskTimes&)>;

  Board(BoardSettings settings, const Timing& timing, Accept accept);
  virtual ~Board() = default;

  void add(TaskOrder order, Time now, Actions& actions);

  /// Pass it only its own tasks' notices and results.
  virtual void on(const Event& event, Time now, Actions& actions) = 0;

  /// Tells it how long the learner took over a batch.
  void time_update(double seconds);

  /// Tells it that a worker has set the job's environments up, and how long that took.
  void time_start(const wire::ResultT& result, double seconds) {
    longest_start_ = std::max(longest_start_, seconds);
    worker_stats_.note_start(result.worker);
  }

  const WorkerStats& worker_stats() const { return worker_stats_; }

  /// Of a task that has no accepted result yet.
  const TaskOrder& order_of(std::int64_t task) const { return *tasks_.at(task).order; }

  /// Since when it has had tasks and no result. Empty if it has no task.
  std::optional<Time> waiting_since() const;
  virtual bool has_running_task() const = 0;
  /// Who last did so since the last result, and why; empty if none has.
  const std::string& last_hand_back() const { return last_hand_back_; }
  /// What it has to say beyond what `worker_stats` shows.
  virtual std::vector<std::string> notes() const { return {}; }
  /// How many tasks, copies and workers it remembers.
  virtual std::size_t records() const = 0;

 protected:
  struct Task {
    std::shared_ptr<const TaskOrder> order;
    int attempts = 0;
    Time published;
    int losses = 0;
    /// Attempts that were taken for lost, and that the broker may yet deliver again.
    std::set<int> written_off;
    /// The last error that a worker gave for it.
    std::string error;
  };

  virtual void publish_waiting(Time now, Actions& actions) = 0;
  /// A worker has just been set aside.
  virtual void shut_out(Time now, Actions& actions) = 0;

  /// `started` is when this worker was heard to take the copy, if it was.
  static TaskTimes times_of(const wire::ResultT& result, Time published,
                            std::optional<Time> started, Time now);

  /// Accepts the result, or notes why not.
  void settle(const wire::ResultT& result, const TaskTimes& times, Time now, Actions& actions);
  void set_aside(const wire::ResultT& result, const std::string& error, Time now, Actions& actions);
  std::string name_of_worker(const std::string& id) const;
  void count_loss(Task& task, const std::string& worker, Actions& actions) const;
  void fail_if_all_failed(Time now, Actions& actions);
  /// A task that keeps coming back is published at leisure.
  bool must_pause(const Task& task, Time now) const;

  BoardSettings settings_;
  Timing timing_;
  Accept accept_;
  WorkerStats worker_stats_;
  std::map<std::int64_t, Task> tasks_;
  /// The tasks that need a copy.
  std::set<std::int64_t> unpublished_;
  double longest_start_ = 0;

 private:
  /// Keeps blobs that the next tasks name too, such as frozen policies, in the broker.
  std::shared_ptr<const TaskOrder> last_finished_;
  Time last_progress_;
  std::string last_hand_back_;
  std::optional<Time> all_failed_since_;
};

}  // namespace rollq
