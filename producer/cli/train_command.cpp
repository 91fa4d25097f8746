#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/task_defaults.h"
#include "lib/run/sample_mirror.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_view.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/rescue.h"
#include "producer/submission/submission.h"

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
  explicit TrainRun(const Options& options)
      : options_(options),
        settings_(job_of(options)),
        wait_limit_(wait_limit_of(options, Patience::endless)),
        profile_(configured_broker(options)) {
    Timing::from_environment();
    if (options.resume) folder_ = RunFolder::open(folder_to_resume(options));
    if (folder_ && !profile_) require_own_broker();
    submission_ = folder_ ? resumed_submission(settings_, *folder_) : new_submission(settings_);
    if (!profile_) plan_ = plan_local_run(settings_, options);
    // From here on there is something to clear up, so a signal must not just end the process.
    signals_.emplace();
    if (folder_ || (options.detach && options.out.empty())) return;
    folder_ = RunFolder::create(options.out.empty() ? default_run_folder(settings_.name, job())
                                                    : std::filesystem::path(options.out));
  }

  TrainRun(const TrainRun&) = delete;
  TrainRun& operator=(const TrainRun&) = delete;

  /// A job that never started leaves nothing behind, so the same command can be tried again.
  ~TrainRun() {
    if (samples_ && !is_left_running_) samples_->discard();
    if (folder_ && !is_left_running_) std::move(*folder_).discard();
  }

  Output run() {
    RunLink link(profile_, plan_, signals_.value(), wait_limit_);
    Client& client = link.client();
    if (!profile_) {
      say("started a private broker, a learner and {}",
          counted(std::ssize(plan_.workers), "worker"));
    }
    if (!rejoin(client)) start(client);
    is_left_running_ = profile_.has_value();
    if (options_.detach) return detached();
    try {
      return attend(client, folder_.value());
    } catch (const std::exception& error) {
      if (profile_ || !is_failure_to_write(error)) throw;
      rescue_run(client, error.what());
    }
  }

 private:
  const std::string& job() const { return submission_.job.id; }

  [[noreturn]] void rescue_run(Client& client, const std::string& cause) const {
    const wire::JobStatusT status = Follower(client, job()).cancel();
    rescue(client, job(), cause, [&](const std::filesystem::path& path) {
      RunFolder folder =
          RunFolder::holds_run(path) ? RunFolder::open(path) : RunFolder::create(path);
      RunMirror(client.broker(), job(), settings_, folder).catch_up(status);
    });
  }

  /// The folder's job may have results on the broker that it was sent to, which only it leads to.
  void require_own_broker() const {
    const std::string& broker = folder_->broker();
    if (broker.empty() || folder_->is_finished() || options_.local) return;
    if (profile_ && profile_->server == broker) return;
    throw InputError(fmt::format(
        "the run in {0} was left to the broker at {1} as {2}, and has not been fetched; name that "
        "broker with --profile or --server. If it is gone, add --local to go on from the folder's "
        "last checkpoint on this machine, or remove \"broker\" from {0}/run.json to use another",
        folder_->path().string(), printable(broker), printable(folder_->job())));
  }

  /// Whether the folder's own job on this broker is the one to watch: it is still going, or is done
  /// and has nothing new to do. Otherwise whatever the folder lacks of it is copied first.
  bool rejoin(Client& client) {
    if (!options_.resume || !folder_ || !profile_ || folder_->is_finished()) return false;
    std::optional<JobEntry> earlier;
    client.patiently([&] { earlier = read_job(client.broker(), folder_->job()); });
    if (!earlier) {
      require_own_broker();
      return false;
    }
    const wire::JobStatusT status = status_of(*earlier, std::nullopt, client.broker().timing());
    JobSettings its_settings = parse_stored_job(earlier->job.settings, status.job);
    if (!its_settings.open_keys.empty() && folder_->has_checkpoint()) {
      fit_to_run(its_settings, read_checkpoint(folder_->path()).checkpoint);
    }
    const bool is_same = resolved_job(its_settings) == submission_.job.settings;
    const bool is_over = has_ended(status) || earlier->cancel;
    if (is_over || is_same)
      samples_ = SampleMirror::of_job(client.broker(), status.job, its_settings, folder_->path());
    if (is_over && !(is_same && status.state == wire::JobState::done)) {
      RunMirror mirror(client.broker(), status.job, its_settings, *folder_);
      client.patiently([&] {
        if (samples_) samples_->catch_up(status);
        mirror.catch_up(status);
        mark_job(client.broker(), status.job, JobMark::fetched);
      });
      submission_ = resumed_submission(settings_, *folder_);
      return false;
    }
    if (!is_same) {
      throw InputError(fmt::format(
          "the run in {0} is still going as {1}, with other settings; watch it with `{2}`, or "
          "first end it with `rollq cancel {1}{3}`",
          folder_->path().string(), status.job, resume_line(*folder_), broker_flags()));
    }
    submission_.job.id = status.job;
    say("{} {}", job(), is_over ? "is done; fetching it" : "is still going; watching it again");
    return true;
  }

  void start(Client& client) {
    client.throw_if_interrupted();
    samples_.reset();
    if (const std::string& record = settings_.rollout.record; !record.empty()) {
      std::error_code absent;
      if (folder_ && std::filesystem::equivalent(record, folder_->path(), absent)) {
        throw InputError(fmt::format(
            "rollout.record is the run folder itself; give it a folder of its own, such as {}",
            (folder_->path() / "samples").string()));
      }
      samples_ = std::make_unique<SampleMirror>(client.broker(), record, job(), settings_,
                                                folder_ ? folder_->path() : "",
                                                folder_ ? folder_->job() : "");
    }
    client.patiently([&] { submit(client.broker(), submission_); });
    if (samples_) samples_->begin();
    if (folder_) folder_->begin(job(), settings_, profile_ ? profile_->server : "");
    say("{} ({}) is submitted{}", job(), printable(settings_.name),
        options_.resume ? fmt::format(", to go on from update {}", submission_.first_update) : "");
  }

  std::string resume_line(const RunFolder& folder) const {
    const std::filesystem::path& path = folder.path();
    const bool looks_like_flag = path.string().starts_with('-');
    return fmt::format("rollq train {} --resume{}",
                       shell_quoted((looks_like_flag ? "." / path : path).string()),
                       broker_flags());
  }

  std::string broker_flags() const { return flags_for_broker(options_, profile_); }

  std::string fetch_line() const {
    const std::string out =
        folder_ ? fmt::format(" --out {}", shell_quoted(folder_->path().string())) : "";
    return fmt::format("rollq fetch {}{}{}", job(), out, broker_flags());
  }

  Output detached() const {
    say("watch it with `rollq wait {}{}`; its results stay until `{}`", job(), broker_flags(),
        fetch_line());
    Output output{.text = job() + "\n"};
    output.data["job"] = job();
    if (folder_) output.data["out"] = folder_->path().string();
    return output;
  }

  void keep(RunMirror& mirror, const wire::JobStatusT& status) const {
    try {
      if (samples_) samples_->catch_up(status);
      mirror.catch_up(status);
    } catch (const UnavailableError&) {
      throw;
    } catch (const Error& error) {
      if (!profile_) throw;
      throw Error(fmt::format("{}. {}", error.what(), left_running()));
    }
  }

  Output attend(Client& client, RunFolder& folder) {
    RunMirror mirror(client.broker(), job(), settings_, folder, [this](const std::string& line) {
      say_line(line);
      last_log_line_ = line;
    });
    Follower follower(client, job(), [&](const wire::JobStatusT& status) {
      // Until there is something to keep, the folder stays fit to be discarded.
      const bool has_results = status.updates > 0 || status.state == wire::JobState::done;
      if (has_results || (status.state == wire::JobState::failed && !status.bad_input)) {
        keep(mirror, status);
      } else {
        mirror.listen();
      }
    });
    std::optional<int> exit_status;
    wire::JobStatusT status;
    try {
      status = follower.follow();
    } catch (const Interrupted&) {
      if (profile_ && !client.heard_ctrl_c()) throw Interrupted(left_running());
      client.forgive_signal();
      say("stopping with a checkpoint; Ctrl-C again quits without one");
      status = follower.cancel();
      exit_status = kExitInterrupted;
    } catch (const WaitedTooLong& error) {
      if (!client.broker().control().is_up())
        throw UnavailableError(fmt::format("{}. {}", error.what(), left_running()));
      status = follower.cancel();
      status.error = fmt::format("--wait-limit has passed: {}", error.what());
      exit_status = kExitUnavailable;
    }
    is_left_running_ = false;
    if (has_ended(status)) {
      client.patiently([&] { mark_job(client.broker(), job(), JobMark::fetched); });
    }
    say_what_next(status, folder);
    Output output = job_output(status, folder.empty_of_results() ? "" : folder.path().string());
    if (!output.data.contains("out")) output.data["out"] = nullptr;
    if (status.state != wire::JobState::done) output.status = exit_status.value_or(output.status);
    return output;
  }

  void say_what_next(const wire::JobStatusT& status, const RunFolder& folder) const {
    if (!status.error.empty() && !last_log_line_.ends_with(status.error)) {
      say("{} did not finish: {}", job(), status.error);
    }
    if (status.state != wire::JobState::done) {
      if (folder.has_checkpoint())
        say("to go on from its last checkpoint: {}", resume_line(folder));
    } else if (options_.resume && status.updates == submission_.first_update) {
      say("the run had already reached stop.{0}; to go on, add --set stop.{0}=VALUE",
          status.stopped_by);
    }
  }

  std::string left_running() const {
    return fmt::format("{} goes on without this command; get its results with: {}", job(),
                       fetch_line());
  }

  const Options& options_;
  JobSettings settings_;
  std::optional<Duration> wait_limit_;
  std::optional<Profile> profile_;
  std::optional<StopSignals> signals_;
  std::optional<RunFolder> folder_;
  Submission submission_;
  LocalPlan plan_;
  std::unique_ptr<SampleMirror> samples_;
  std::string last_log_line_;
  bool is_left_running_ = false;
};

}  // namespace

Output train_command(const Options& options) { return TrainRun(options).run(); }

}  // namespace rollq
