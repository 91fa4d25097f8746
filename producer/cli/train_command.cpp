#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_view.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/rescue.h"
#include "producer/cli/seed_set.h"
#include "producer/cli/train_job.h"

namespace rollq {
namespace {

/// A run folder stands for its own job file.
std::filesystem::path job_file_of(const Options& options) {
  if (!RunFolder::holds_run(options.target)) return options.target;
  if (options.resume) return std::filesystem::path(options.target) / "job.toml";
  throw InputError(fmt::format(
      "{} is a run folder; add --resume to continue it, or name a job file", options.target));
}

std::filesystem::path folder_to_resume(const Options& options) {
  if (!options.out.empty()) return options.out;
  std::filesystem::path beside = job_file_of(options).parent_path();
  if (beside.empty()) beside = ".";
  if (RunFolder::holds_run(beside)) return beside;
  throw InputError("--resume needs the run's folder: add --out DIR");
}

/// A resumed run keeps the defaults that it started with.
JobSettings job_of(const Options& options) {
  const int defaults =
      options.resume ? defaults_in(folder_to_resume(options) / "job.toml") : kNewestDefaults;
  return read_job_file(job_file_of(options), options.overrides, defaults);
}

/// The job file, with where and how it is to run. Making it checks all that can be checked.
class TrainRun {
 public:
  explicit TrainRun(const Options& options) : options_(options) {
    const JobSettings settings = job_of(options);
    wait_limit_ = wait_limit_of(options, Patience::endless);
    profile_ = configured_broker(options);
    Timing::from_environment();
    job_.emplace(options, profile_, settings, options.resume ? folder_to_resume(options) : "");
    if (!profile_) plan_ = plan_local_run(settings, options);
    // From here on there is something to clear up, so a signal must not just end the process.
    signals_.emplace();
    if (options.detach && options.out.empty()) return;
    job_->make_folder(options.out.empty() ? default_run_folder(settings.name, job_->id())
                                          : std::filesystem::path(options.out));
  }

  Output run() {
    Client& client = link_.emplace(profile_, plan_, signals_.value(), wait_limit_).client();
    if (!profile_) {
      say("started a private broker, a learner and {}",
          counted(std::ssize(plan_.workers), "worker"));
    }
    TrainJob& job = job_.value();
    job.begin(client);
    if (options_.detach) return detached(job);
    try {
      return attend(client, job);
    } catch (const std::exception& error) {
      if (profile_ || !is_failure_to_write(error)) throw;
      const wire::JobStatusT status = Follower(client, job.id()).cancel();
      rescue(client, job.id(), error.what(),
             [&](const std::filesystem::path& path) { job.copy_to(client, status, path); });
    }
  }

 private:
  Output detached(const TrainJob& job) const {
    say("watch it with `rollq wait {}{}`; its results stay until `{}`", job.id(),
        flags_for_broker(options_, profile_), job.fetch_line());
    Output output{.text = job.id() + "\n"};
    output.data["job"] = job.id();
    if (job.folder() != nullptr) output.data["out"] = job.folder()->path().string();
    return output;
  }

  Output attend(Client& client, TrainJob& job) {
    job.attach(client, [this](const std::string& line) {
      say_line(line);
      last_log_line_ = line;
    });
    Follower follower(client, job.id(), [&](const wire::JobStatusT& status) { job.keep(status); });
    std::optional<int> exit_status;
    wire::JobStatusT status;
    try {
      status = follower.follow();
    } catch (const Interrupted&) {
      if (profile_ && !client.heard_ctrl_c()) throw Interrupted(job.left_running());
      client.forgive_signal();
      say("stopping with a checkpoint; Ctrl-C again quits without one");
      status = follower.cancel();
      exit_status = kExitInterrupted;
    } catch (const WaitedTooLong& error) {
      if (!client.broker().control().is_up())
        throw UnavailableError(fmt::format("{}. {}", error.what(), job.left_running()));
      status = follower.cancel();
      status.error = fmt::format("--wait-limit has passed: {}", error.what());
      exit_status = kExitUnavailable;
    }
    Output output = job.conclude(client, status);
    say_what_next(status, job);
    if (status.state != wire::JobState::done) output.status = exit_status.value_or(output.status);
    return output;
  }

  void say_what_next(const wire::JobStatusT& status, const TrainJob& job) const {
    if (!status.error.empty() && !last_log_line_.ends_with(status.error)) {
      say("{} did not finish: {}", job.id(), status.error);
    }
    if (status.state != wire::JobState::done && job.folder()->has_checkpoint()) {
      say("to go on from its last checkpoint: {}", job.resume_line());
    } else if (job.was_done_already(status)) {
      say("the run had already reached stop.{0}; to go on, add --set stop.{0}=VALUE",
          status.stopped_by);
    }
  }

  const Options& options_;
  std::optional<Duration> wait_limit_;
  std::optional<Profile> profile_;
  std::optional<StopSignals> signals_;
  LocalPlan plan_;
  std::optional<RunLink> link_;
  std::optional<TrainJob> job_;
  std::string last_log_line_;
};

}  // namespace

Output train_command(const Options& options) {
  return is_about_seeds(options) ? train_seeds(options) : TrainRun(options).run();
}

}  // namespace rollq
