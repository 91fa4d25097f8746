#include "producer/drivers/task_board.h"

#include <fmt/format.h>

#include "lib/core/overloaded.h"

namespace rollq {
namespace {

constexpr int kMaxCopies = 3;
/// A judgement looks at every worker, and a new verdict is sent to each. So a workers of more than
/// this is judged at the fleet's regular events only, and not whenever a newcomer has been timed.
constexpr std::size_t kFewWorkers = 32;

template <class Flights>
auto copies_of(Flights& flights, std::int64_t task) {
  return std::pair(flights.lower_bound({task, 0}), flights.lower_bound({task + 1, 0}));
}

}  // namespace

void TaskBoard::on(const Event& event, Time now, Actions& actions) {
  std::visit(Overloaded{
                 [&](event::BrokerEmpty) { restart(actions); },
                 [&](const event::Fleet& fleet) {
                   worker_stats_.see(fleet, now);
                   worker_stats_.find_hanging(settings_.job,
                                              seconds(timing_.silence()) / 2 + 2 * longest_start_);
                   judge_workers(now, actions);
                   drop_lost_flights(now, actions);
                   repeat_hanging_tasks(actions);
                   fail_if_all_failed(now, actions);
                 },
                 [&](const event::QueueEmpty& empty) { on_queue_empty(empty, now); },
                 // Late workers then go without spare copies, which holds nothing up.
                 [](const event::QueueRefused&) {},
                 [&](event::Tick) {
                   if (settings_.pipeline.lanes == 0) return;
                   repeat_late_tasks(now, actions);
                   feed_late_workers(now, actions);
                 },
                 [&](const wire::StartedT& started) { on_started(started, now); },
                 [&](const wire::ResultT& result) { on_result(result, now, actions); },
             },
             event);
  publish_waiting(now, actions);
}

bool TaskBoard::has_running_task() const {
  return std::ranges::any_of(flights_, [&](const auto& entry) {
    return entry.second.started && tasks_.contains(entry.first.first);
  });
}

void TaskBoard::list_queues(Actions& actions) {
  barred_ = worker_stats_.barred();
  invited_ = worker_stats_.late();
  actions.emplace_back(action::ListQueue{settings_.queue, settings_.requirements, barred_});
  has_spare_queue_ |= !invited_.empty();
  if (!has_spare_queue_) return;
  actions.emplace_back(action::ListQueue{spare_queue(), settings_.requirements, {}, invited_});
}

void TaskBoard::judge_workers(Time now, Actions& actions) {
  if (settings_.pipeline.lanes > 0) worker_stats_.judge(settings_.pipeline, now);
  for (const auto& [key, flight] : flights_) {
    if (flight.started && is_late(flight, now)) worker_stats_.suspect(flight.worker, now);
  }
  // Also when the workers has forgotten a worker, which would else come back to find itself barred.
  if (worker_stats_.barred() != barred_ || worker_stats_.late() != invited_) list_queues(actions);
}

void TaskBoard::restart(Actions& actions) {
  flights_.clear();
  for (const auto& [id, task] : tasks_) unpublished_.insert(id);
  list_queues(actions);
}

void TaskBoard::on_started(const wire::StartedT& started, Time now) {
  const auto task = tasks_.find(started.task);
  if (task != tasks_.end() && task->second.written_off.erase(started.attempt) > 0) {
    flights_[{started.task, started.attempt}] = {.published = now};
  }
  const auto entry = flights_.find({started.task, started.attempt});
  if (entry == flights_.end()) return;
  Flight& flight = entry->second;
  flight.started = now;
  flight.worker = started.worker;
  worker_stats_.meet(started.worker, started.worker_name, now);
  if (!flight.spare) newest_started_ = std::max(newest_started_, flight.number);
}

void TaskBoard::on_result(const wire::ResultT& result, Time now, Actions& actions) {
  TaskTimes times;
  if (const auto entry = flights_.find({result.task, result.attempt}); entry != flights_.end()) {
    const Flight& flight = entry->second;
    times = times_of(result, flight.published,
                     flight.worker == result.worker ? flight.started : std::nullopt, now);
    if (result.outcome == wire::Outcome::done) {
      WorkerStats::Member& member = worker_stats_.meet(result.worker, result.worker_name, now);
      worker_stats_.time(member, times.taken);
      if (member.times.size() == 1 && worker_stats_.members().size() <= kFewWorkers)
        judge_workers(now, actions);
    } else if (flight.started && !tasks_.contains(result.task)) {
      // A copy that was withdrawn would have taken at least as long.
      WorkerStats::Member& member = worker_stats_.meet(result.worker, result.worker_name, now);
      if (member.pace && times.taken > *member.pace) worker_stats_.time(member, times.taken);
    }
    if (!flight.spare) newest_started_ = std::max(newest_started_, flight.number);
    land(entry);
  }
  const auto task = tasks_.find(result.task);
  if (task == tasks_.end()) return settle(result, times, now, actions);
  task->second.written_off.erase(result.attempt);
  std::set<int> others = task->second.written_off;
  settle(result, times, now, actions);
  if (tasks_.contains(result.task)) return;
  // A spare copy is there to time its worker, so it runs to its end.
  for (auto [entry, last] = copies_of(flights_, result.task); entry != last; ++entry) {
    if (!entry->second.spare) others.insert(entry->first.second);
  }
  for (const int attempt : others) actions.emplace_back(action::Withdraw{result.task, attempt});
}

void TaskBoard::on_queue_empty(const event::QueueEmpty& empty, Time now) {
  if (empty.queue != settings_.queue && empty.queue != spare_queue()) return;
  const bool spare = empty.queue != settings_.queue;
  // A newer one may still be on its way to the broker.
  const Time oldest = empty.time - timing_.heartbeat();
  for (auto entry = flights_.begin(); entry != flights_.end();) {
    Flight& flight = entry->second;
    const bool has_left = flight.spare == spare && flight.published < oldest;
    if (has_left) flight.missed = flight.missed.value_or(now);
    entry = has_left && empty.idle ? land(entry) : std::next(entry);
  }
}

void TaskBoard::drop_lost_flights(Time now, Actions& actions) {
  std::set<std::string> lost;
  const Duration notice_time = timing_.heartbeat() / 2 + worker_stats_.slowest_round_trip();
  for (auto entry = flights_.begin(); entry != flights_.end();) {
    const Flight& flight = entry->second;
    const auto task = tasks_.find(entry->first.first);
    const bool gone = flight.started && worker_stats_.is_gone(flight.worker, now);
    if (gone && task != tasks_.end() && !flight.spare) {
      lost.insert(name_of_worker(flight.worker));
      count_loss(task->second, flight.worker, actions);
    }
    // By now a worker that had taken it would have said so.
    const bool vanished = !flight.started && flight.missed && now - *flight.missed > notice_time;
    if ((gone || vanished) && task != tasks_.end() && !flight.spare) {
      task->second.written_off.insert(entry->first.second);
    }
    const bool forgotten = task == tasks_.end() && now - flight.published > 60 * timing_.lease;
    entry = gone || vanished || forgotten ? land(entry) : std::next(entry);
  }
  for (const std::string& name : lost) {
    actions.emplace_back(action::Say{
        fmt::format("worker {} was lost; its {} are issued again", name, settings_.queue)});
  }
}

void TaskBoard::repeat_hanging_tasks(Actions& actions) {
  if (!worker_stats_.any_hangs()) return;
  std::set<std::string> names;
  for (auto& [key, flight] : flights_) {
    const WorkerStats::Member* member =
        flight.started ? worker_stats_.find(flight.worker) : nullptr;
    if (member == nullptr || !member->hangs || std::exchange(flight.hangs, true)) continue;
    if (!tasks_.contains(key.first) || has_sound_copy(key.first)) continue;
    unpublished_.insert(key.first);
    names.insert(member->name);
  }
  for (const std::string& name : names) {
    actions.emplace_back(action::Say{
        fmt::format("worker {} is slow to start the environment, so its {} go to another as well",
                    name, settings_.queue)});
  }
}

bool TaskBoard::has_sound_copy(std::int64_t task) const {
  const auto [first, last] = copies_of(flights_, task);
  return std::any_of(first, last,
                     [](const auto& copy) { return !copy.second.spare && !copy.second.hangs; });
}

TaskBoard::Flights::iterator TaskBoard::land(Flights::iterator flight) {
  const std::int64_t id = flight->first.first;
  const auto next = flights_.erase(flight);
  if (tasks_.contains(id) && !has_sound_copy(id)) unpublished_.insert(id);
  return next;
}

bool TaskBoard::has_room() const {
  if (settings_.pipeline.max_tasks == 0) return true;
  // With nobody invited to take it, a spare copy waits for ever.
  const auto out = std::ranges::count_if(flights_, [&](const auto& entry) {
    const Flight& flight = entry.second;
    // The cap on rollouts is the user's, and may stand for licences that a hanging one still holds.
    if (flight.hangs && settings_.pipeline.lanes == 0) return false;
    return !flight.spare || flight.started || !invited_.empty();
  });
  return out < settings_.pipeline.max_tasks;
}

void TaskBoard::publish(std::int64_t id, bool spare, Time now, Actions& actions) {
  Task& task = tasks_.at(id);
  task.published = now;
  flights_[{id, ++task.attempts}] = {.spare = spare, .published = now, .number = ++published_};
  actions.emplace_back(
      action::Publish{spare ? spare_queue() : settings_.queue, task.order, task.attempts});
}

void TaskBoard::publish_waiting(Time now, Actions& actions) {
  for (auto id = unpublished_.begin(); id != unpublished_.end() && has_room();) {
    if (must_pause(tasks_.at(*id), now)) {
      ++id;
      continue;
    }
    publish(*id, false, now, actions);
    id = unpublished_.erase(id);
  }
}

bool TaskBoard::is_late(const Flight& flight, Time now) const {
  const double slack = seconds(timing_.lease) / 200;
  const double usual = worker_stats_.usual_pace().value_or(0);
  if (!flight.started) {
    // A later task has been taken, so this one went to a worker that has said nothing since.
    return flight.number < newest_started_ && seconds(now - flight.published) > 2 * usual + slack;
  }
  const WorkerStats::Member* member = worker_stats_.find(flight.worker);
  const double own = member != nullptr ? member->pace.value_or(usual) : usual;
  const double elapsed = seconds(now - *flight.started);
  const double unevenness = settings_.pipeline.unevenness;
  const bool overdue = elapsed > 2 * unevenness * std::max(own, usual) + slack;
  const bool another_is_sooner = own - elapsed > 1.5 * unevenness * usual + slack;
  return overdue || another_is_sooner || (member != nullptr && member->late_since);
}

bool TaskBoard::has_idle_worker(Time now) const {
  std::map<std::string, int> running;
  for (const auto& [key, flight] : flights_) {
    if (flight.started) {
      ++running[flight.worker];
    } else if (!flight.spare && flight.number > newest_started_) {
      return false;
    }
  }
  return std::ranges::any_of(worker_stats_.members(), [&](const auto& entry) {
    return entry.second.is_on_time() && running[entry.first] < entry.second.slots &&
           !worker_stats_.is_gone(entry.first, now);
  });
}

void TaskBoard::repeat_late_tasks(Time now, Actions& actions) {
  if (tasks_.empty() || !worker_stats_.usual_pace()) return;
  for (const auto& [id, task] : tasks_) {
    int copies = 0;
    int late = 0;
    for (auto [entry, last] = copies_of(flights_, id); entry != last; ++entry) {
      if (entry->second.spare || entry->second.hangs) continue;
      ++copies;
      late += is_late(entry->second, now) ? 1 : 0;
    }
    const int most = std::min(kMaxCopies, kMaxTaskLosses - task.losses);
    if (copies == 0 || late < copies || copies >= most) continue;
    // One at a time: the next waits until a worker has taken this one.
    if (has_room() && has_idle_worker(now)) publish(id, false, now, actions);
    return;
  }
}

void TaskBoard::feed_late_workers(Time now, Actions& actions) {
  if (!has_spare_queue_ || now - last_spare_ < timing_.heartbeat() / 4) return;
  last_spare_ = now;
  std::int64_t wanted = 0;
  std::int64_t unfilled = settings_.pipeline.max_tasks;
  for (const auto& [id, member] : worker_stats_.members()) {
    wanted += member.is_trusted() && member.late_since ? 1 : 0;
    unfilled -= member.is_on_time() ? member.slots : 0;
  }
  // Spare copies get only that part of a cap which the others cannot fill.
  if (settings_.pipeline.max_tasks > 0) wanted = std::min(wanted, unfilled);
  wanted -= std::ranges::count_if(flights_, [](const auto& entry) { return entry.second.spare; });
  for (auto task = tasks_.rbegin(); task != tasks_.rend() && wanted > 0 && has_room(); ++task) {
    const auto [first, last] = copies_of(flights_, task->first);
    if (std::any_of(first, last, [](const auto& entry) { return entry.second.spare; })) continue;
    publish(task->first, true, now, actions);
    --wanted;
  }
}

}  // namespace rollq
