#include "producer/cli/command_follower.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "lib/command/command_queues.h"
#include "lib/command/shipping.h"
#include "lib/core/file_streams.h"
#include "lib/core/program.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// A job's record has only their names.
bool lacks_variables(const wire::CommandT& command) {
  return !command.variables.empty() && !holds(command.variables.front(), '=');
}

void end_unqueued(Broker& broker, const wire::CommandT& command) {
  History history(broker, command);
  wire::ReportT ended = history.next_entry(wire::ReportKind::ended);
  ended.ending = wire::CommandEnding::not_started;
  ended.exit_status = kExitFailed;
  ended.error =
      "its submitter ended before it was queued, and alone knew its --env; submit it again";
  ended.last = true;
  history.append(ended);
}

}  // namespace

CommandFollower::CommandFollower(Client& client, wire::CommandT command,
                                 Dispatcher::OnReport on_report)
    : client_(client),
      command_(std::move(command)),
      on_report_(std::move(on_report)),
      dispatcher_(client.broker(), command_.job, [&client] { client.wake(); }),
      quiet_(client.broker().timing().reminder()) {}

void CommandFollower::launch() {
  client_.patiently([&] { dispatcher_.launch(command_); });
}

void CommandFollower::join() {
  Broker& broker = client_.broker();
  bool is_known = false;
  const auto look = [&] {
    client_.patiently([&] { is_known = History(broker, command_).skip_to_end(); });
  };
  client_.patiently([&] { migrate_command(broker, command_); });
  look();
  // Its submitter may have died between storing the job and queueing it.
  if (!is_known && !lacks_variables(command_)) return launch();
  for (const Time end = Clock::now() + broker.timing().request(); !is_known; look()) {
    client_.throw_if_interrupted();
    if (Clock::now() > end) client_.patiently([&] { end_unqueued(broker, command_); });
    client_.pause();
  }
  dispatcher_.watch(command_);
}

void CommandFollower::take(const wire::ReportT& report) {
  constexpr std::size_t kMaxMetrics = 10'000;
  latest_ = without_payload(report);
  if (report.kind == wire::ReportKind::started) metrics_.clear();
  for (std::size_t index = 0; index < report.metric_names.size(); ++index) {
    const std::string& name = report.metric_names[index];
    if (metrics_.size() < kMaxMetrics || metrics_.contains(name)) {
      metrics_[name] = report.metric_values[index];
    }
  }
  on_report_(report);
}

void CommandFollower::follow() {
  while (true) {
    client_.patiently([&] { dispatcher_.poll([&](const auto& report) { take(report); }); });
    if (is_over(latest_)) return;
    client_.throw_if_interrupted();
    say_why_it_waits();
    client_.pause();
  }
}

void CommandFollower::say_why_it_waits() {
  if (!client_.roster().is_complete()) return;
  Waiting waiting;
  client_.patiently([&] { waiting = dispatcher_.waiting(client_.roster().members()); });
  if (waiting.blocked) return client_.blocked(printable(waiting.why));
  client_.unblocked();
  if (!waiting.why.empty()) quiet_.say(fmt::format("waiting: {}", printable(waiting.why)));
  if (!waiting.working.empty()) quiet_.say("working: " + printable(waiting.working));
}

void CommandFollower::catch_up() {
  History end(client_.broker(), command_);
  History history(client_.broker(), command_);
  client_.patiently([&] {
    end.skip_to_end();
    while (history.position() < end.position()) {
      const std::optional<wire::ReportT> report = history.read_next();
      if (!report) return;
      take(*report);
      client_.throw_if_interrupted();
    }
  });
}

void CommandFollower::stop() {
  client_.patiently([&] {
    History history(client_.broker(), command_);
    history.stop();
    if (history.latest().attempt == 0) unqueue_command(client_.broker(), command_);
  });
  follow();
}

void pass_output_on(const wire::ReportT& report, bool json) {
  if (!write_all(json ? STDERR_FILENO : STDOUT_FILENO, report.output) ||
      !write_all(STDERR_FILENO, report.errors)) {
    if (errno == EPIPE) throw Interrupted("its output was closed");
    throw OutputFailed(fmt::format("cannot pass its output on: {}", std::strerror(errno)));
  }
}

std::vector<std::string> remarks_on(const wire::ReportT& report) {
  std::vector<std::string> remarks;
  remarks.reserve(report.notes.size());
  for (const std::string& note : report.notes) remarks.push_back("note: " + printable(note));
  if (has_set_aside(report) && !report.last) {
    remarks.push_back(fmt::format("worker {} is set aside: {}", printable(report.worker_name),
                                  printable(report.error)));
  } else if (report.kind == wire::ReportKind::ended && !report.last) {
    remarks.push_back(
        fmt::format("attempt {}: {}. Trying again", report.attempt, printable(report.error)));
  }
  return remarks;
}

}  // namespace rollq
