// Rollouts of lanes whose environments live on one worker. Each worker has a queue of its own. A
// worker without lanes warms up on tasks that nobody waits for, so it is timed before anything
// depends on it. While a lane's new owner rebuilds it, the old one goes on playing it.
#pragma once

#include "producer/drivers/board.h"
#include "producer/drivers/lane_progress.h"
#include "producer/drivers/lane_shares.h"

namespace rollq {

/// Warm-ups have negative ids, and their results go to Accept too, only to be checked.
class PinnedBoard final : public Board {
 public:
  PinnedBoard(BoardSettings settings, const Timing& timing, Accept accept);

  void on(const Event& event, Time now, Actions& actions) override;
  bool has_running_task() const override;
  std::vector<std::string> notes() const override;
  std::size_t records() const override {
    return tasks_.size() + flights_.size() + worker_queues_.size() + worker_stats_.members().size();
  }

 private:
  /// A worker that has a queue.
  struct WorkerQueue {
    std::string queue;
    int number = 0;
    /// When it last answered, or had nothing to answer.
    Time progress;
    Time warmed;
  };

  struct Flight {
    std::string worker;
    Time published;
    /// Keeps its blobs in the broker, also once another copy has been answered.
    std::shared_ptr<const TaskOrder> order;
    /// The earlier turns that its worker must repeat first.
    std::int64_t turns_behind = 0;
    std::optional<Time> started;
  };

  /// By task and attempt.
  using Flights = std::map<std::pair<std::int64_t, int>, Flight>;

  void restart();
  void on_started(const wire::StartedT& started, Time now);
  void on_result(const wire::ResultT& result, Time now, Actions& actions);
  void time_worker(const wire::ResultT& result, const TaskTimes& times, Time now);
  void on_queue_empty(const event::QueueEmpty& empty);

  void on_queue_refused(const event::QueueRefused& refused, Time now, Actions& actions);
  void pardon_refused(Time now);

  void shut_out(Time now, Actions& actions) override { release_absent(now, actions); }
  void release_absent(Time now, Actions& actions);
  void release_stalled(Time now, Actions& actions);
  /// Takes its lanes and tasks away, and closes its queue.
  void release(const std::string& worker, std::string_view why, Actions& actions);
  bool is_awaited(const std::string& worker) const;
  bool is_slow(const WorkerStats::Member& member) const;

  WorkerQueue& queue_of_worker(const std::string& worker, Time now, Actions& actions);
  bool has_room(int copies = 1) const;
  bool is_playing(const std::string& worker, std::size_t lane) const;
  /// The worker that is to play this task too, since its lane's owner is still far behind.
  std::string stand_in_for(const Task& task);
  void publish(Task& task, const std::string& worker, Time now, Actions& actions);
  void publish_waiting(Time now, Actions& actions) override;
  void warm_idle_workers(Time now, Actions& actions);
  Flights::iterator land(Flights::iterator flight);

  LaneShares shares_;
  std::map<std::string, WorkerQueue> worker_queues_;
  Flights flights_;
  LaneProgress progress_;
  /// For each lane that is being handed over, how far behind its owner last was.
  std::map<std::size_t, std::int64_t> handovers_;
  /// The workers that are set aside for want of a queue, and since when.
  std::map<std::string, Time> refused_;
  bool has_told_of_refusal_ = false;
  /// What warm-ups are made from.
  std::shared_ptr<const TaskOrder> latest_;
  std::int64_t warm_ups_ = 0;
  int queues_made_ = 0;
};

}  // namespace rollq
