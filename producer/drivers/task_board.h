// Tasks that any worker may take, and that are issued again when they are late.
#pragma once

#include "producer/drivers/board.h"

namespace rollq {

class TaskBoard final : public Board {
 public:
  using Board::Board;

  void on(const Event& event, Time now, Actions& actions) override;
  bool has_running_task() const override;
  std::size_t records() const override {
    return tasks_.size() + flights_.size() + worker_stats_.members().size();
  }

 private:
  /// One published copy.
  struct Flight {
    bool spare = false;
    Time published;
    std::uint64_t number = 0;
    std::optional<Time> started;
    /// When it was first known to have left its queue.
    std::optional<Time> missed;
    std::string worker;
    /// Its worker hangs, so the task no longer counts on it.
    bool hangs = false;
  };
  /// Task and attempt.
  using Flights = std::map<std::pair<std::int64_t, int>, Flight>;

  void list_queues(Actions& actions);
  void shut_out(Time /*now*/, Actions& actions) override { list_queues(actions); }
  void judge_workers(Time now, Actions& actions);
  void restart(Actions& actions);
  void on_started(const wire::StartedT& started, Time now);
  void on_result(const wire::ResultT& result, Time now, Actions& actions);
  void on_queue_empty(const event::QueueEmpty& empty, Time now);
  void drop_lost_flights(Time now, Actions& actions);

  void repeat_hanging_tasks(Actions& actions);

  bool has_sound_copy(std::int64_t task) const;
  Flights::iterator land(Flights::iterator flight);
  bool has_room() const;
  void publish(std::int64_t id, bool spare, Time now, Actions& actions);
  void publish_waiting(Time now, Actions& actions) override;
  void repeat_late_tasks(Time now, Actions& actions);
  bool is_late(const Flight& flight, Time now) const;
  bool has_idle_worker(Time now) const;
  void feed_late_workers(Time now, Actions& actions);
  std::string spare_queue() const { return settings_.queue + "spare"; }

  Flights flights_;
  std::uint64_t published_ = 0;
  /// The last-published copy that a worker has taken from the main queue.
  std::uint64_t newest_started_ = 0;
  /// As the queues were last listed.
  std::vector<std::string> barred_;
  std::vector<std::string> invited_;
  bool has_spare_queue_ = false;
  Time last_spare_;
};

}  // namespace rollq
