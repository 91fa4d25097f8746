// A study's runs as commands.
#include "lib/broker/jetstream.h"
#include "lib/command/command_folder.h"
#include "lib/command/shipping.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/study/results.h"
#include "lib/study/trial_command.h"
#include "producer/studies/study_pool.h"

namespace rollq {
namespace {

/// A run's reports leave the broker once its folder has them, if they hold more than this. Removing
/// smaller ones would cost a short trial more than running it.
constexpr std::size_t kBytesWorthRemoving = std::size_t{64} << 10;

struct KeptRun {
  CommandFolder folder;
  std::size_t bytes = 0;
};

std::size_t bytes_in(const wire::ReportT& report) {
  std::size_t bytes = report.output.size() + report.errors.size();
  for (const std::string& name : report.metric_names) bytes += name.size() + 2 * sizeof(double);
  for (const auto& part : report.files) bytes += part->data.size();
  return bytes;
}

RunEnd end_of_command(const wire::ReportT& last) {
  if (last.ending == wire::CommandEnding::lost && last.losses < kLossesForgiven && !last.stopping &&
      !has_set_aside(last)) {
    // That says nothing of the trial, which a resumed study runs again.
    throw Error(fmt::format("a trial was lost: {}", last.error));
  }
  RunEnd end{RunEnd::Kind::failed, last.error, last.seconds, last.host, last.device};
  if (has_succeeded(last)) {
    end.kind = RunEnd::Kind::succeeded;
  } else if (last.ending == wire::CommandEnding::stopped) {
    end.kind = RunEnd::Kind::stopped;
  }
  return end;
}

class CommandPool final : public TrialPool {
 public:
  explicit CommandPool(Parts parts)
      : parts_(std::move(parts)), dispatcher_(parts_.broker, parts_.job.id, parts_.wake) {
    dispatcher_.keeps_files = !parts_.folder.empty();
    if (parts_.job.study->bundle) bundle_ = *parts_.job.study->bundle;
    if (bundle_ && parts_.job.study->secret.empty())
      migrate_bundle(parts_.broker, parts_.job.id, *bundle_);
  }

  void launch(std::int64_t run) override {
    const StudySettings& settings = parts_.study.settings();
    const Point& point = parts_.study.point_of(run);
    wire::CommandT command =
        command_of(command_for(settings, point, run), parts_.job.id, run, bundle_);
    command.secret = stored_command(parts_.job, run).secret;
    dispatcher_.launch(command);
  }

  void stop(std::int64_t run) override { dispatcher_.stop(run); }

  void poll() override {
    dispatcher_.poll([this](const wire::ReportT& report) { hear(report); });
  }

  void store() override {
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      write(unwritten_.front());
      const auto kept = folders_.extract(unwritten_.front().task);
      if (kept.mapped().bytes > kBytesWorthRemoving) large_.insert(kept.key());
    }
    remove_released();
  }

  void release(std::int64_t run) override {
    if (large_.erase(run) > 0) released_.push_back(run);
  }

  void close() override { remove_released(); }

  Waiting waiting(std::span<const wire::PresenceT> fleet) override {
    return dispatcher_.waiting(fleet);
  }

  int room(std::span<const wire::PresenceT> fleet) const override {
    const wire::CommandT any = command_of(parts_.study.settings().trial.command, "", 0, {});
    return slots_among(fleet, wire::Role::worker, requirements_of(any), set_aside_);
  }

 private:
  void hear(const wire::ReportT& report) {
    Study& study = parts_.study;
    const std::int64_t run = report.task;
    const std::int64_t trial = study.settings().trial_of(run);
    if (report.kind == wire::ReportKind::started) study.on_attempt(run);
    // First, or the values that came with it could take the run to max_t.
    if (!report.metric_error.empty()) study.on_unreadable_metric(run, report.metric_error);
    for (std::size_t index = 0; index < report.metric_names.size(); ++index) {
      study.on_metric(run, report.metric_names[index], report.metric_steps[index],
                      report.metric_values[index]);
    }
    for (const std::string& note : report.notes) {
      parts_.log(fmt::format("trial {}: {}", trial, note));
    }
    if (!is_over(report)) {
      if (has_set_aside(report)) {
        note_set_aside(report);
      } else if (report.kind == wire::ReportKind::ended) {
        parts_.log(fmt::format("trial {} runs again: {}", trial, report.error));
      }
      return write(report);
    }
    if (has_succeeded(report)) std::erase(set_aside_, report.worker);
    study.on_end(run, end_of_command(report));
    if (!parts_.folder.empty()) unwritten_.push_back(report);
  }

  void note_set_aside(const wire::ReportT& report) {
    if (holds(set_aside_, report.worker)) return;
    set_aside_.push_back(report.worker);
    parts_.log(fmt::format("worker {} is set aside: {}", report.worker_name, report.error));
  }

  void remove_released() {
    const Stream& reports = parts_.broker.names().reports;
    for (; !released_.empty(); released_.pop_back()) {
      delete_matching(parts_.broker.bulk(), reports,
                      reports.subject(fmt::format("{}.{}", parts_.job.id, released_.back())));
    }
  }

  void write(const wire::ReportT& report) {
    if (parts_.folder.empty()) return;
    auto folder = folders_.find(report.task);
    if (folder == folders_.end()) {
      const auto path = parts_.folder / run_folder_of(parts_.study.settings(), report.task);
      // What an interrupted run left is no part of this one.
      std::filesystem::remove_all(path);
      folder = folders_.emplace(report.task, KeptRun{CommandFolder(path)}).first;
    }
    folder->second.bytes += bytes_in(report);
    try {
      folder->second.folder.add(report);
    } catch (const FormatError& error) {
      parts_.log(fmt::format("refused a message: {}", error.what()));
    }
  }

  Parts parts_;
  std::optional<wire::BlobRefT> bundle_;
  std::map<std::int64_t, KeptRun> folders_;
  /// Runs that are worth removing: before and after the journal has their trials' ends.
  std::set<std::int64_t> large_;
  std::vector<std::int64_t> released_;
  /// The last reports of runs.
  std::deque<wire::ReportT> unwritten_;
  /// The workers whose last run could not start there. They count for no room.
  std::vector<std::string> set_aside_;
  Dispatcher dispatcher_;
};

}  // namespace

std::unique_ptr<TrialPool> command_pool(TrialPool::Parts parts) {
  return std::make_unique<CommandPool>(std::move(parts));
}

}  // namespace rollq
