#include "lib/command/dispatcher.h"

#include "lib/broker/jetstream.h"
#include "lib/broker/placement.h"
#include "lib/broker/storage.h"
#include "lib/command/command_queues.h"
#include "lib/command/command_settings.h"
#include "lib/core/duration.h"
#include "lib/core/program.h"

namespace rollq {
namespace {

/// So that one flood of output holds up neither other tasks nor a Ctrl-C.
constexpr int kReportsInTurn = 64;

/// One program's output may take an eighth of the broker's storage, or this much if that is
/// unknown.
constexpr std::int64_t kOutputsInStorage = 8;
constexpr std::int64_t kUsualOutputLimit = std::int64_t{1} << 30;

std::string refusal_among(std::span<const wire::PresenceT> fleet, const std::string& job) {
  for (const wire::PresenceT& worker : fleet) {
    for (const auto& activity : worker.activities) {
      if (activity->job != job || activity->phase != "refused") continue;
      return fmt::format(
          "the broker could not store a message from worker {}, who keeps it until there is room",
          worker.name);
    }
  }
  return "";
}

bool is_present(const std::string& worker, std::span<const wire::PresenceT> fleet) {
  return std::ranges::count(fleet, worker, &wire::PresenceT::id) > 0;
}

std::string slow_start_on(const wire::PresenceT& worker, const std::string& job,
                          const Timing& timing) {
  for (const auto& activity : worker.activities) {
    if (activity->job == job && activity->phase == "fetching" &&
        activity->seconds > seconds(timing.silence())) {
      return fmt::format(
          "worker {} on host {} has been fetching its files for {}{}; it keeps them for later runs",
          worker.name, worker.host, format_duration(activity->seconds),
          worker.transfers.empty() ? "" : fmt::format(" ({})", worker.transfers));
    }
    if (activity->job == job && activity->phase == "sending" && !worker.transfers.empty()) {
      return fmt::format("worker {} on host {} returns its files ({})", worker.name, worker.host,
                         worker.transfers);
    }
  }
  return "";
}

std::string why_passed_over(Broker& broker, const wire::CommandT& command) {
  const auto level =
      consumer_level(broker.control(), broker.names().commands, queue_of(command).name);
  if (level && level->held >= level->most_held) {
    return fmt::format("the broker's max_ack_pending lets only {} such programs run at once",
                       level->most_held);
  }
  return "workers that have room are keeping it for larger work that is ahead in line; add a "
         "worker, or submit this job again with a higher priority";
}

wire::ReportT vanished(const History& history) {
  wire::ReportT ended = history.next_entry(wire::ReportKind::ended);
  ended.ending = wire::CommandEnding::lost;
  ended.exit_status = kExitFailed;
  ended.error = "the broker no longer has it: its store was wiped, or the job was removed";
  ended.last = true;
  return ended;
}

}  // namespace

bool Launcher::launch(const wire::CommandT& command, History& history) {
  const wire::QueueT queue = queue_of(command);
  const std::uint64_t dial = broker_.control().dials();
  if (open_queues_[queue.name] != dial) open_command_queue(broker_, queue);
  open_queues_[queue.name] = dial;

  if (!output_limit_) {
    const std::optional<std::int64_t> storage = storage_limit(broker_);
    output_limit_ = storage ? *storage / kOutputsInStorage : kUsualOutputLimit;
  }
  const bool is_new = history.append(history.next_entry(wire::ReportKind::queued));
  if (!is_new) history.skip_to_end();
  // Once a worker has had it, it stays in its queue until it is over. A second copy does no harm.
  if (history.latest().kind == wire::ReportKind::queued) {
    wire::CommandT queued = command;
    queued.queued_at = history.position();
    if (queued.output_limit == 0) queued.output_limit = *output_limit_;
    queue_command(broker_, queued);
  }
  return is_new;
}

Waiting waiting_of(const wire::CommandT& command, const wire::ReportT& latest,
                   std::span<const wire::PresenceT> fleet, const Timing& timing) {
  if (is_over(latest)) return {};
  if (std::string refusal = refusal_among(fleet, command.job); !refusal.empty())
    return {refusal, true};
  if (!is_running(latest)) {
    const Placement placement =
        place(requirements_of(command), wire::Role::worker, fleet, latest.set_aside);
    return {placement.problem, !placement.problem.empty()};
  }
  const auto worker = std::ranges::find(fleet, latest.worker, &wire::PresenceT::id);
  if (worker != fleet.end()) return {.working = slow_start_on(*worker, command.job, timing)};
  return {fmt::format("its worker {} on host {} has gone quiet, and has {} to come back in",
                      latest.worker_name, latest.host,
                      format_duration(seconds(grace_of(command, timing))))};
}

void fail_if_all_set_aside(const wire::CommandT& command, History& history,
                           std::span<const wire::PresenceT> fleet) {
  wire::ReportT ended = history.latest();
  if (is_running(ended) || is_over(ended) ||
      !are_all_set_aside(requirements_of(command), wire::Role::worker, fleet, ended.set_aside)) {
    return;
  }
  ended.last = true;
  history.append(ended);
}

Dispatcher::Dispatcher(Broker& broker, const std::string& job, std::function<void()> wake)
    : broker_(broker),
      wake_(std::move(wake)),
      notices_(broker.control().subscribe(
          broker.names().report_notice(job), [this](const Message& message) {
            hear(std::strtoll(std::string(text_of(message.data)).c_str(), nullptr, 10));
          })) {}

void Dispatcher::hear(std::int64_t task) {
  {
    const std::lock_guard lock(mutex_);
    changed_.insert(task);
  }
  wake_();
}

void Dispatcher::launch(const wire::CommandT& command) {
  moved_ = Clock::now();
  History history(broker_, command);
  if (launcher_.launch(command, history)) {
    watched_.emplace(command.task, Watched{command, history});
  } else {
    watch(command);
  }
}

void Dispatcher::watch(const wire::CommandT& command) {
  watched_.emplace(command.task, Watched{command, History(broker_, command)});
  hear(command.task);
}

void Dispatcher::stop(std::int64_t task) {
  if (const auto watched = watched_.find(task); watched != watched_.end()) {
    History(broker_, watched->second.command).stop();
  }
}

void Dispatcher::poll(const OnReport& on_report) {
  if (Clock::now() - looked_ >= broker_.timing().heartbeat()) look_at_all(on_report);
  std::unique_lock lock(mutex_);
  const std::set<std::int64_t> changed = std::exchange(changed_, {});
  lock.unlock();
  // Reports that an exception leaves unread are found at the next look at all.
  for (const std::int64_t task : changed) read_reports(task, on_report);
  for (auto& [task, watched] : watched_) {
    const wire::ReportT& latest = watched.history.latest();
    if (watched.command.is_followed && latest.is_paused && is_running(latest))
      watched.history.take_output();
  }
}

void Dispatcher::look_at_all(const OnReport& on_report) {
  // To ask for the last entry would fetch it again at each look, which can fill a thin link.
  std::vector<std::tuple<std::int64_t, Reply, Reply>> asked;
  asked.reserve(watched_.size());
  std::unique_lock lock(mutex_);
  const std::set<std::int64_t> about_to_be_read = changed_;
  lock.unlock();
  for (const auto& [task, watched] : watched_) {
    if (about_to_be_read.contains(task)) continue;
    const History& history = watched.history;
    asked.emplace_back(task, history.ask_for_entry_after(0),
                       history.ask_for_entry_after(history.position()));
  }
  for (auto& [task, first, next] : asked) {
    if (!found(first.get())) {
      const wire::ReportT ended = vanished(watched_.at(task).history);
      watched_.erase(task);
      on_report(ended);
    } else if (found(next.get())) {
      hear(task);
    }
  }
  looked_ = Clock::now();
}

void Dispatcher::read_reports(std::int64_t task, const OnReport& on_report) {
  const auto watched = watched_.find(task);
  if (watched == watched_.end()) return;
  for (int count = 0; count < kReportsInTurn; ++count) {
    const std::optional<wire::ReportT> report = watched->second.history.read_next();
    if (!report) return;
    moved_ = Clock::now();
    if (is_over(*report)) {
      watched_.erase(watched);
      return on_report(*report);
    }
    on_report(*report);
  }
  hear(task);
}

Waiting Dispatcher::waiting(std::span<const wire::PresenceT> fleet) {
  Waiting queued;
  Waiting slow;
  bool any_runs = false;
  const wire::CommandT* passed_over = nullptr;
  for (auto& [task, watched] : watched_) {
    const wire::ReportT& latest = watched.history.latest();
    if (keeps_files && is_running(latest) && latest.file_bytes > 0 &&
        latest.kind == wire::ReportKind::progress &&
        !refusal_among(fleet, watched.command.job).empty()) {
      watched.history.take_output();
    }
    if (!is_running(latest) && !latest.set_aside.empty()) {
      // On a copy, so that its last entry is read and passed on as any other.
      History own = watched.history;
      fail_if_all_set_aside(watched.command, own, fleet);
      if (is_over(own.latest())) continue;
    }
    if (!is_running(latest)) {
      if (!queued.blocked) queued = waiting_of(watched.command, latest, fleet, broker_.timing());
      if (queued.blocked) blocked_ = Clock::now();
      if (!queued.blocked &&
          Clock::now() - std::max(moved_, blocked_) > broker_.timing().silence()) {
        passed_over = &watched.command;
      }
    } else if (is_present(latest.worker, fleet)) {
      any_runs = true;
      if (slow.why.empty() && slow.working.empty())
        slow = waiting_of(watched.command, latest, fleet, broker_.timing());
    } else {
      slow = waiting_of(watched.command, latest, fleet, broker_.timing());
      if (!watched.challenge) watched.challenge.emplace();
      History own(broker_, watched.command);
      if (watched.challenge->pursue(broker_, own, watched.command) == Challenge::Verdict::open) {
        continue;
      }
    }
    watched.challenge.reset();
  }
  if (!slow.why.empty() || !slow.working.empty()) return slow;
  // To wait for room behind one's own tasks is the way of things.
  if (any_runs) return {};
  if (passed_over != nullptr && !queued.blocked)
    queued.why = why_passed_over(broker_, *passed_over);
  return queued;
}

void stop_commands(Broker& broker, const std::string& job) {
  const Stream& stream = broker.names().commands;
  std::uint64_t after = 0;
  while (const auto message = read_next(broker.control(), stream, stream.subject(">"), after)) {
    after = message->sequence;
    try {
      const wire::CommandT command = decode_command(message->data);
      if (command.job != job) continue;
      History(broker, command).stop();
      delete_soon(broker.control(), stream, after);
    } catch (const FormatError& error) {
      say("refused a message: {}", error.what());
    }
  }
}

}  // namespace rollq
