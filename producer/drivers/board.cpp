#include "producer/drivers/board.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "schema/fragment_generated.h"

namespace rollq {
namespace {

/// After so many attempts a task is published at leisure, as a worker may return each copy at once.
constexpr int kHastyAttempts = 8;
constexpr std::size_t kLongestWorkerError = 2000;

/// A figure from a worker, within what is possible.
double within(double reported, double most) {
  return std::isfinite(reported) ? std::clamp(reported, 0.0, std::max(most, 0.0)) : 0;
}

}  // namespace

SetUpTimes set_up_times_of(const wire::ResultT& result, const TaskTimes& times) {
  try {
    const auto& fragment = verified<wire::Fragment>(result.payload);
    const double start = within(fragment.start_seconds(), times.taken);
    return {start, within(fragment.rebuild_seconds(), times.taken - start)};
  } catch (const FormatError&) {
    // Accept refuses it, and says why.
    return {};
  }
}

Board::Board(BoardSettings settings, const Timing& timing, Accept accept)
    : settings_(std::move(settings)),
      timing_(timing),
      accept_(std::move(accept)),
      worker_stats_(settings_.requirements, timing) {}

void Board::add(TaskOrder order, Time now, Actions& actions) {
  if (tasks_.empty()) last_progress_ = now;
  const std::int64_t id = order.id;
  tasks_[id].order = std::make_shared<const TaskOrder>(std::move(order));
  unpublished_.insert(id);
  publish_waiting(now, actions);
}

void Board::time_update(double seconds) {
  double& usual = settings_.pipeline.update_seconds;
  usual += (seconds - usual) / 4;
}

std::optional<Time> Board::waiting_since() const {
  return tasks_.empty() ? std::nullopt : std::optional(last_progress_);
}

TaskTimes Board::times_of(const wire::ResultT& result, Time published, std::optional<Time> started,
                          Time now) {
  const double life = seconds(now - published);
  const double run = within(result.run_seconds, life);
  const double seen = seconds(now - started.value_or(now));
  // The task's way out and its notice's way back passed before the start was seen here.
  const double taken = within(std::max(seen, run) + result.round_trip_seconds, life);
  return {.queue = life - taken, .transfer = std::max(taken - run, 0.0), .taken = taken};
}

void Board::settle(const wire::ResultT& result, const TaskTimes& times, Time now,
                   Actions& actions) {
  if (result.outcome == wire::Outcome::failed) return set_aside(result, result.error, now, actions);
  if (!tasks_.contains(result.task)) return;
  if (result.outcome != wire::Outcome::done) {
    last_hand_back_ = fmt::format("worker {} handed a task back: {}", result.worker_name,
                                  shortened(result.error, kLongestWorkerError));
    return;
  }
  try {
    accept_(result, times);
  } catch (const FormatError& error) {
    return set_aside(result, fmt::format("its result was refused: {}", error.what()), now, actions);
  }
  const std::shared_ptr<const TaskOrder>& order = tasks_.at(result.task).order;
  if (order->blobs.size() > 1) last_finished_ = order;
  tasks_.erase(result.task);
  unpublished_.erase(result.task);
  last_hand_back_.clear();
  last_progress_ = now;
}

void Board::set_aside(const wire::ResultT& result, const std::string& error, Time now,
                      Actions& actions) {
  const std::string reason =
      error.empty() ? "no reason given" : shortened(error, kLongestWorkerError);
  WorkerStats::Member& member = worker_stats_.meet(result.worker, result.worker_name, now);
  if (const auto task = tasks_.find(result.task); task != tasks_.end()) {
    task->second.error = fmt::format("{}: {}", member.name, reason);
  }
  if (!member.failure.empty()) return;
  member.failure = reason;
  actions.emplace_back(action::Say{fmt::format("worker {} is set aside for this job's {}: {}",
                                               member.name, settings_.queue, reason)});
  shut_out(now, actions);
}

std::string Board::name_of_worker(const std::string& id) const {
  const WorkerStats::Member* member = worker_stats_.find(id);
  return member == nullptr ? id : member->name;
}

void Board::count_loss(Task& task, const std::string& worker, Actions& actions) const {
  if (++task.losses != kMaxTaskLosses) return;
  actions.emplace_back(action::Fail{fmt::format(
      "one {} was given up after {} tries, since each worker that took it vanished. The last "
      "error: worker {} stopped answering while it ran the task. See that worker's log for a "
      "crash, and its system's log for a lack of memory",
      task.order->kind, kMaxTaskLosses, name_of_worker(worker))});
}

void Board::fail_if_all_failed(Time now, Actions& actions) {
  const auto failed =
      std::ranges::find_if(tasks_, [](const auto& entry) { return !entry.second.error.empty(); });
  int present = 0;
  int trusted = 0;
  for (const auto& [id, member] : worker_stats_.members()) {
    present += member.slots > 0 ? 1 : 0;
    trusted += member.is_trusted() ? 1 : 0;
  }
  if (failed == tasks_.end() || present == 0 || trusted > 0 || !worker_stats_.fleet().complete) {
    all_failed_since_.reset();
    return;
  }
  // A good worker may have started a moment after the bad one.
  all_failed_since_ = all_failed_since_.value_or(now);
  if (now - *all_failed_since_ < 2 * timing_.heartbeat()) return;
  actions.emplace_back(
      action::Fail{fmt::format("every worker that can run its {} has failed. On {}",
                               settings_.queue, failed->second.error)});
}

bool Board::must_pause(const Task& task, Time now) const {
  return task.attempts >= kHastyAttempts && now - task.published < timing_.heartbeat() / 4;
}

}  // namespace rollq
