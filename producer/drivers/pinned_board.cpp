#include "producer/drivers/pinned_board.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/overloaded.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/rollout/sampler.h"

namespace rollq {
namespace {

/// A worker has stalled after so many times a task's length, and a silence, without an answer.
constexpr double kStalledTasks = 4;
constexpr std::size_t kFirstWarmUps = 3;
/// One that is so many times slower than the fastest goes on warming up, in case it recovers.
constexpr double kSlowPace = 1.3;

constexpr int kWarmUpPlaces = 64;

/// `place` counts on from the job's own lanes, so that no environment's number is in use twice.
TaskOrder warm_up_like(const TaskOrder& task, std::int64_t id, int place) {
  auto request = decode<wire::RolloutT>(task.payload);
  request.first_env = kHostedEvaluationEnvs + place * (request.envs + 1);
  request.lane_state.clear();
  request.pinned = false;
  return {id, task.kind, task.blobs, task.carries_blobs, encode(std::move(request))};
}

std::shared_ptr<const TaskOrder> with_history(const TaskOrder& task) {
  auto request = decode<wire::RolloutT>(task.payload);
  request.has_history = true;
  task.history.append_to(request.history, request.history_sizes);
  return std::make_shared<const TaskOrder>(
      TaskOrder{task.id, task.kind, task.blobs, task.carries_blobs, encode(std::move(request))});
}

}  // namespace

PinnedBoard::PinnedBoard(BoardSettings settings, const Timing& timing, Accept accept)
    : Board(std::move(settings), timing, std::move(accept)),
      shares_(worker_stats_, settings_.pipeline),
      progress_(shares_.lanes()) {}

void PinnedBoard::on(const Event& event, Time now, Actions& actions) {
  std::visit(
      Overloaded{
          [&](event::BrokerEmpty) { restart(); },
          [&](const event::Fleet& fleet) {
            worker_stats_.see(fleet, now);
            pardon_refused(now);
            release_absent(now, actions);
            release_stalled(now, actions);
            fail_if_all_failed(now, actions);
          },
          [&](const event::QueueEmpty& empty) { on_queue_empty(empty); },
          [&](const event::QueueRefused& refused) { on_queue_refused(refused, now, actions); },
          [&](event::Tick) { warm_idle_workers(now, actions); },
          [&](const wire::StartedT& started) { on_started(started, now); },
          [&](const wire::ResultT& result) { on_result(result, now, actions); },
      },
      event);
  publish_waiting(now, actions);
}

bool PinnedBoard::has_running_task() const {
  return std::ranges::any_of(flights_, [&](const auto& entry) {
    return entry.second.started && tasks_.contains(entry.first.first);
  });
}

bool PinnedBoard::is_slow(const WorkerStats::Member& member) const {
  return member.pace && *member.pace > kSlowPace * shares_.best_pace().value_or(*member.pace);
}

std::vector<std::string> PinnedBoard::notes() const {
  std::vector<std::string> notes;
  for (const auto& [id, member] : worker_stats_.members()) {
    const bool is_idle = member.is_trusted() && shares_.held_by(id) == 0;
    if (!is_idle || member.times.size() < kFirstWarmUps || !is_slow(member)) continue;
    notes.push_back(
        fmt::format("worker {} is late, at {} a task against the fastest's {}, so it holds no lane",
                    member.name, format_duration(*member.pace),
                    format_duration(shares_.best_pace().value_or(0))));
  }
  return notes;
}

void PinnedBoard::restart() {
  flights_.clear();
  worker_queues_.clear();
  progress_.clear();
  for (const auto& [id, task] : tasks_) unpublished_.insert(id);
}

void PinnedBoard::on_started(const wire::StartedT& started, Time now) {
  const auto flight = flights_.find({started.task, started.attempt});
  if (flight != flights_.end()) flight->second.started = now;
}

void PinnedBoard::on_result(const wire::ResultT& result, Time now, Actions& actions) {
  TaskTimes times;
  if (const auto flight = flights_.find({result.task, result.attempt}); flight != flights_.end()) {
    times = times_of(result, flight->second.published, flight->second.started, now);
    if (result.outcome == wire::Outcome::done) time_worker(result, times, now);
    if (result.task >= 0 && result.outcome == wire::Outcome::done) {
      progress_.reach(shares_.lane_of(result.task), result.worker, shares_.turn_of(result.task));
    } else if (result.task >= 0 && result.error == kLaneIsNotHere) {
      progress_.forget(shares_.lane_of(result.task), result.worker);
    }
    land(flight);
  }
  if (result.task >= 0 || result.outcome != wire::Outcome::done) {
    return settle(result, times, now, actions);
  }
  try {
    accept_(result, times);
  } catch (const FormatError& error) {
    set_aside(result, fmt::format("its result was refused: {}", error.what()), now, actions);
  }
}

void PinnedBoard::time_worker(const wire::ResultT& result, const TaskTimes& times, Time now) {
  const auto [start, rebuild] = set_up_times_of(result, times);
  time_start(result, start);
  worker_stats_.time(worker_stats_.meet(result.worker, result.worker_name, now),
                     times.taken - start - rebuild);
  if (const auto worker_queue = worker_queues_.find(result.worker);
      worker_queue != worker_queues_.end()) {
    worker_queue->second.progress = now;
  }
}

void PinnedBoard::on_queue_empty(const event::QueueEmpty& empty) {
  if (!empty.idle) return;
  // A newer one may still be on its way to the broker.
  const Time oldest = empty.time - timing_.heartbeat();
  for (auto flight = flights_.begin(); flight != flights_.end();) {
    const bool has_vanished = worker_queues_.at(flight->second.worker).queue == empty.queue &&
                              flight->second.published < oldest;
    flight = has_vanished ? land(flight) : std::next(flight);
  }
}

void PinnedBoard::on_queue_refused(const event::QueueRefused& refused, Time now, Actions& actions) {
  const auto worker_queue = std::ranges::find(worker_queues_, refused.queue,
                                              [](const auto& entry) { return entry.second.queue; });
  if (worker_queue == worker_queues_.end()) return;
  const std::string worker = worker_queue->first;
  WorkerStats::Member& member = worker_stats_.meet(worker, worker, now);
  member.failure = refused.reason;
  refused_[worker] = now;
  if (!std::exchange(has_told_of_refusal_, true)) {
    actions.emplace_back(action::Say{fmt::format(
        "worker {} is set aside until it can have a queue: {}", member.name, refused.reason)});
  }
  // None of its lanes has begun there, so there is nothing to say of them.
  shares_.take_from(worker);
  release(worker, "", actions);
}

void PinnedBoard::pardon_refused(Time now) {
  std::erase_if(refused_, [&](const auto& entry) {
    if (now - entry.second < timing_.lease) return false;
    worker_stats_.pardon(entry.first);
    return true;
  });
}

PinnedBoard::Flights::iterator PinnedBoard::land(Flights::iterator flight) {
  const std::int64_t id = flight->first.first;
  const auto next = flights_.erase(flight);
  const auto other = flights_.lower_bound({id, 0});
  const bool has_copy = other != flights_.end() && other->first.first == id;
  if (tasks_.contains(id) && !has_copy) unpublished_.insert(id);
  return next;
}

void PinnedBoard::release_absent(Time now, Actions& actions) {
  std::set<std::string> known;
  for (const auto& [worker, worker_queue] : worker_queues_) known.insert(worker);
  for (std::size_t lane = 0; lane < shares_.lanes(); ++lane) known.insert(shares_.owner(lane));
  known.erase("");
  for (const std::string& worker : known) {
    const WorkerStats::Member* member = worker_stats_.find(worker);
    if (member != nullptr && member->is_trusted()) continue;
    const bool is_gone = worker_stats_.is_gone(worker, now);
    const bool has_failed = member != nullptr && !member->failure.empty();
    bool is_finishing = false;
    for (const auto& [copy, flight] : flights_) {
      const std::int64_t id = copy.first;
      if (flight.worker != worker || !flight.started || !tasks_.contains(id)) continue;
      if (is_gone) count_loss(tasks_.at(id), worker, actions);
      is_finishing = !is_gone && !has_failed;
    }
    if (is_finishing) {
      shares_.take_from(worker);
    } else {
      release(worker, has_failed ? "is set aside" : (is_gone ? "was lost" : "is leaving"), actions);
    }
  }
}

bool PinnedBoard::is_awaited(const std::string& worker) const {
  const auto is_with_it = [&](const auto& entry) {
    return entry.first.first >= 0 && entry.second.worker == worker;
  };
  const auto has_come_back = [&](std::int64_t id) {
    return tasks_.at(id).attempts > 0 && shares_.owner(shares_.lane_of(id)) == worker;
  };
  return std::ranges::any_of(flights_, is_with_it) ||
         std::ranges::any_of(unpublished_, has_come_back);
}

void PinnedBoard::release_stalled(Time now, Actions& actions) {
  const auto is_stalled = [&](const std::string& worker) {
    const auto worker_queue = worker_queues_.find(worker);
    if (worker_queue == worker_queues_.end()) return false;
    const double pace = worker_stats_.find(worker)->pace.value_or(shares_.best_pace().value_or(0));
    double turns = 1;
    for (const auto& [copy, flight] : flights_) {
      if (flight.worker == worker) turns += static_cast<double>(flight.turns_behind);
    }
    return now - worker_queue->second.progress >
           timing_.silence() + from_seconds(kStalledTasks * (turns * pace + longest_start_));
  };
  for (auto& [worker, worker_queue] : worker_queues_) {
    if (!worker_stats_.fleet().complete || !is_awaited(worker)) worker_queue.progress = now;
  }
  const bool has_relief = std::ranges::any_of(worker_stats_.members(), [&](const auto& entry) {
    return entry.second.is_trusted() && entry.second.pace && !is_stalled(entry.first);
  });
  if (!has_relief) return;
  for (const auto& [worker, member] : worker_stats_.members()) {
    if (!is_stalled(worker)) continue;
    release(worker, "is late", actions);
    worker_stats_.forget_times(worker);
  }
}

void PinnedBoard::release(const std::string& worker, std::string_view why, Actions& actions) {
  for (auto flight = flights_.begin(); flight != flights_.end();) {
    flight = flight->second.worker == worker ? land(flight) : std::next(flight);
  }
  if (const auto worker_queue = worker_queues_.extract(worker)) {
    actions.emplace_back(action::CloseQueue{worker_queue.mapped().queue});
  }
  progress_.forget(worker);
  const int lanes = shares_.take_from(worker);
  if (lanes == 0) return;
  actions.emplace_back(
      action::Say{fmt::format("worker {} {}, so another takes over its {}", name_of_worker(worker),
                              why, counted(lanes, "pinned lane"))});
}

PinnedBoard::WorkerQueue& PinnedBoard::queue_of_worker(const std::string& worker, Time now,
                                                       Actions& actions) {
  const auto [entry, is_new] = worker_queues_.try_emplace(worker);
  if (is_new) {
    ++queues_made_;
    entry->second = {fmt::format("pinned{}", queues_made_), queues_made_, now};
    actions.emplace_back(
        action::ListQueue{entry->second.queue, settings_.requirements, {}, {{worker}}});
  }
  return entry->second;
}

bool PinnedBoard::has_room(int copies) const {
  const int most = settings_.pipeline.max_tasks;
  return most == 0 || std::ssize(flights_) + copies <= most;
}

bool PinnedBoard::is_playing(const std::string& worker, std::size_t lane) const {
  return std::ranges::any_of(flights_, [&](const auto& entry) {
    const std::int64_t id = entry.first.first;
    return entry.second.worker == worker && id >= 0 && shares_.lane_of(id) == lane;
  });
}

std::string PinnedBoard::stand_in_for(const Task& task) {
  const std::size_t lane = shares_.lane_of(task.order->id);
  const std::int64_t turn = shares_.turn_of(task.order->id);
  const std::string& owner = shares_.owner(lane);
  const std::int64_t behind = progress_.turns_behind(lane, owner, turn, task.order->history.size());
  std::string holder = behind > 1 && task.attempts == 0 ? progress_.holder(lane, turn) : "";
  const WorkerStats::Member* member = worker_stats_.find(holder);
  if (member != nullptr && member->is_trusted()) {
    if (is_playing(owner, lane)) return holder;
    // An owner that does not gain on the holder would never take over.
    const auto [last, is_new] = handovers_.try_emplace(lane, behind);
    if (has_room(2) && (is_new || behind < std::exchange(last->second, behind))) return holder;
  }
  handovers_.erase(lane);
  return "";
}

void PinnedBoard::publish(Task& task, const std::string& worker, Time now, Actions& actions) {
  const std::int64_t id = task.order->id;
  const std::size_t lane = shares_.lane_of(id);
  const std::int64_t turn = shares_.turn_of(id);
  const auto order = progress_.holds(lane, worker, turn) ? task.order : with_history(*task.order);
  const std::string& queue = queue_of_worker(worker, now, actions).queue;
  task.published = now;
  flights_[{id, ++task.attempts}] = {
      worker, now, order, progress_.turns_behind(lane, worker, turn, task.order->history.size())};
  actions.emplace_back(action::Publish{queue, order, task.attempts});
}

void PinnedBoard::publish_waiting(Time now, Actions& actions) {
  for (auto id = unpublished_.begin(); id != unpublished_.end() && has_room();) {
    Task& task = tasks_.at(*id);
    latest_ = task.order;
    if (must_pause(task, now)) {
      ++id;
      continue;
    }
    const std::size_t lane = shares_.lane_of(*id);
    const std::string before = shares_.owner(lane);
    shares_.place(lane);
    const std::string& worker = shares_.owner(lane);
    if (worker.empty()) return;
    if (!before.empty() && before != worker && shares_.held_by(worker) == 1) {
      actions.emplace_back(
          action::Say{fmt::format("worker {} has warmed up, and takes a share of the pinned lanes",
                                  name_of_worker(worker))});
    }
    const std::string stand_in = stand_in_for(task);
    if (!stand_in.empty()) publish(task, stand_in, now, actions);
    if (stand_in.empty() || !is_playing(worker, lane)) publish(task, worker, now, actions);
    id = unpublished_.erase(id);
  }
}

void PinnedBoard::warm_idle_workers(Time now, Actions& actions) {
  const Pipeline& pipeline = settings_.pipeline;
  if (!latest_) return;
  std::set<std::string> busy;
  int warming = 0;
  for (const auto& [copy, flight] : flights_) {
    busy.insert(flight.worker);
    warming += copy.first < 0 ? 1 : 0;
  }
  for (const auto& [worker, member] : worker_stats_.members()) {
    if (!member.is_trusted() || shares_.held_by(worker) > 0 || busy.contains(worker)) continue;
    // They get only that part of a cap which the others cannot fill.
    const bool is_capped =
        pipeline.max_tasks > 0 && shares_.slots_in_use() + warming >= pipeline.max_tasks;
    const bool has_no_place =
        !worker_queues_.contains(worker) && worker_queues_.size() > 2 * shares_.lanes();
    const bool is_new = member.times.size() < kFirstWarmUps;
    if (is_capped || has_no_place || !has_room() || !(is_new || is_slow(member))) continue;
    WorkerQueue& worker_queue = queue_of_worker(worker, now, actions);
    if (now - worker_queue.warmed < timing_.heartbeat() / (is_new ? 8 : 1)) continue;
    worker_queue.warmed = now;
    // It keeps its place in a batch, which says how many environments it has.
    const std::int64_t id = latest_->id % pipeline.lanes - pipeline.lanes * ++warm_ups_;
    flights_[{id, 1}] = {worker, now};
    ++warming;
    const int place = static_cast<int>(shares_.lanes()) + worker_queue.number % kWarmUpPlaces;
    actions.emplace_back(
        action::Publish{worker_queue.queue,
                        std::make_shared<const TaskOrder>(warm_up_like(*latest_, id, place)), 1});
  }
}

}  // namespace rollq
