// Queues commands, and follows them through their histories.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "lib/command/history.h"
#include "schema/presence_generated.h"

namespace rollq {

struct Waiting {
  /// Empty if nothing is wrong.
  std::string why;
  /// Whether that is for want of any place to run.
  bool blocked = false;
  /// What is taking long, though nothing is wrong.
  std::string working;
};

/// Why a command whose newest report is `latest` does not get on.
Waiting waiting_of(const wire::CommandT& command, const wire::ReportT& latest,
                   std::span<const wire::PresenceT> fleet, const Timing& timing);

/// Ends a command that every worker which could run it has been set aside for. `history` stands on
/// its newest entry.
void fail_if_all_set_aside(const wire::CommandT& command, History& history,
                           std::span<const wire::PresenceT> fleet);

/// Queues commands of any job, and does not follow them.
class Launcher {
 public:
  explicit Launcher(Broker& broker) : broker_(broker) {}

  /// Returns whether it is new. `history` is the command's, not yet read. Throws UnavailableError,
  /// and can be repeated.
  bool launch(const wire::CommandT& command, History& history);

 private:
  Broker& broker_;
  /// By name, with the dial on which each was last seen to be there.
  std::map<std::string, std::uint64_t> open_queues_;
  std::optional<std::int64_t> output_limit_;
};

/// Queues one job's commands and follows them. Workers see to retries, so a command goes on without
/// it. One thread uses it at a time. Calls throw UnavailableError, and can be repeated.
class Dispatcher {
 public:
  using OnReport = std::function<void(const wire::ReportT&)>;

  /// `wake` runs on another thread when there is something to poll, and must not block.
  Dispatcher(Broker& broker, const std::string& job, std::function<void()> wake);

  /// Queues it and watches it. A task of a job runs once however often it is launched.
  void launch(const wire::CommandT& command);

  /// For one that was launched earlier. Its reports come again from the start.
  void watch(const wire::CommandT& command);

  /// A last report follows, with the files that it left.
  void stop(std::int64_t task);

  /// Passes on new reports, each task's in order, and forgets a task once it is_over. Call it at
  /// each wake, and at least every heartbeat. `on_report` may launch and stop.
  void poll(const OnReport& on_report);

  /// Why tasks wait, given all who are there. Ends the attempts of workers that stay away.
  Waiting waiting(std::span<const wire::PresenceT> fleet);

  /// True while `on_report` writes all files to a folder. Those that it has been given then leave
  /// a full broker, so results of any size pass through.
  bool keeps_files = false;

 private:
  struct Watched {
    wire::CommandT command;
    History history;
    std::optional<Challenge> challenge;
  };

  void hear(std::int64_t task);
  void look_at_all(const OnReport& on_report);
  void read_reports(std::int64_t task, const OnReport& on_report);

  Broker& broker_;
  std::function<void()> wake_;
  std::map<std::int64_t, Watched> watched_;
  Launcher launcher_{broker_};
  Time looked_ = Clock::now();
  /// When a task was last launched or heard of, and when one last had no place to run.
  Time moved_ = looked_;
  Time blocked_;

  std::mutex mutex_;
  std::set<std::int64_t> changed_;
  Subscription notices_;
};

/// Stops each of the job's commands, whoever launched it, and takes it out of its queue.
void stop_commands(Broker& broker, const std::string& job);

}  // namespace rollq
