#include "lib/command/shipping.h"
#include "lib/core/files.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/study/journal.h"
#include "lib/study/results.h"
#include "lib/study/study_file.h"
#include "lib/study/trial_job.h"
#include "producer/cli/client.h"
#include "producer/cli/job_view.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/rescue.h"
#include "producer/cli/study_view.h"
#include "producer/studies/study_fetch.h"
#include "producer/studies/study_job.h"
#include "producer/studies/study_runner.h"

namespace rollq {
namespace {

/// A study's folder stands for its own study file.
std::filesystem::path study_file_of(const Options& options) {
  if (!StudyFolder::holds_study(options.target)) return options.target;
  if (options.resume) return StudyFolder::study_file_in(options.target);
  throw InputError(fmt::format(
      "{} is a study's folder; add --resume to continue it, or name a study file", options.target));
}

std::filesystem::path study_folder_of(const Options& options) {
  if (!options.out.empty()) return options.out;
  std::filesystem::path beside = study_file_of(options).parent_path();
  if (beside.empty()) beside = ".";
  if (StudyFolder::holds_study(beside)) return beside;
  throw InputError("--resume needs the study's folder: add --out DIR");
}

/// A resumed study's trials keep the defaults that it started with.
StudySettings study_of(const Options& options) {
  const StudyDefaults defaults =
      options.resume ? StudyFolder::defaults_of(study_folder_of(options)) : StudyDefaults();
  return read_study_file(study_file_of(options), options.overrides, defaults);
}

LocalPlan plan_local_study(const StudySettings& study, const Options& options) {
  if (!study.trains()) {
    return plan_local_commands(requirements_of(command_of(study.trial.command, "", 0, {})),
                               options);
  }
  JobSettings job = sample_job(study);
  const int at_once =
      std::min(study.concurrency > 0 ? study.concurrency * study.seeds : 1024, 1024);
  // The lanes of all that run at once, so that there are workers for them.
  job.rollout.lanes *= at_once;
  return plan_local_run(job, options, at_once);
}

void say_doubts(const StudySettings& study, const StudySubmission& submission) {
  for (const std::string& doubt : doubts_about(study)) say("note: {}", doubt);
  if (study.trains()) return;
  for (const std::string& path :
       files_left_behind(study.trial.command, submission.files, study.trial.base)) {
    say("note: {} is here, but is not sent; if the program reads it, add it to trial.files",
        printable(path));
  }
}

std::string_view how_to_get_more(const Study& study) {
  const StudySettings& settings = study.settings();
  if (study.is_out_of_time()) return "it has had all its time; for more, add --set study.time=TIME";
  if (settings.has_population()) {
    return "it has had its last generation; to train a member on, use `rollq train FOLDER "
           "--resume`";
  }
  if (settings.search == "grid" &&
      static_cast<double>(settings.trials) >= grid_size(settings.space)) {
    return "it has tried all of its grid; for more, start a study with a larger [space]";
  }
  return "it has had all its trials; for more, add --set study.trials=N";
}

/// What tells this start of this machine from any other.
std::string boot_id() {
  const Bytes id = read_file("/proc/sys/kernel/random/boot_id");
  return std::string(text_of(id).substr(0, text_of(id).find('\n')));
}

/// Drives a study to its end in front of a person.
class StudyWatch {
 public:
  StudyWatch(Client& client, Study& study, StudyFolder& folder, JobEntry claimed)
      : client_(client),
        study_(study),
        table_(client.broker().timing()),
        slowness_(client.broker().timing().reminder()),
        runner_({client.broker(), client.roster(), study, &folder, [&client] { client.wake(); },
                 [this] { table_.erase(); }},
                std::move(claimed)) {}

  /// Throws Interrupted or WaitedTooLong if it had to leave trials running.
  wire::JobStatusT run() {
    std::string error;
    try {
      drive();
    } catch (const Interrupted&) {
      client_.forgive_signal();
      table_.erase();
      say("stopping its trials; Ctrl-C again quits without waiting");
      stop(kExitInterrupted);
    } catch (const WaitedTooLong& waited) {
      if (!client_.broker().control().is_up()) throw;
      error = fmt::format("--wait-limit has passed: {}", waited.what());
      stop(kExitUnavailable);
    }
    table_.erase();
    wire::JobStatusT status;
    client_.patiently([&] { status = runner_.conclude(); });
    if (status.state == wire::JobState::cancelled) status.error = error;
    return status;
  }

  /// Set if this command stopped it.
  std::optional<int> exit_status() const { return exit_status_; }

 private:
  void drive() {
    for (;; client_.pause()) {
      client_.patiently([&] { runner_.turn(); });
      if (runner_.is_over()) return;
      client_.throw_if_interrupted();
      if (Clock::now() >= next_show_) show();
    }
  }

  void stop(int exit_status) {
    exit_status_ = exit_status;
    client_.patiently([&] { runner_.cancel(); });
    drive();
  }

  void show() {
    next_show_ = Clock::now() + client_.broker().timing().heartbeat() / 4;
    table_.erase();
    const Waiting& waiting = runner_.waiting();
    if (waiting.blocked && !study_.is_halted()) {
      client_.blocked(printable(waiting.why));
    } else {
      client_.unblocked();
      if (!waiting.why.empty()) slowness_.say("waiting: " + printable(waiting.why));
    }
    if (!waiting.working.empty()) slowness_.say("working: " + printable(waiting.working));
    for (const std::string& note : runner_.notes()) slowness_.say("note: " + printable(note));
    table_.show(study_);
  }

  Client& client_;
  Study& study_;
  LiveTable table_;
  Reminder slowness_;
  Time next_show_;
  std::optional<int> exit_status_;
  StudyRunner runner_;
};

/// The study file, with where and how it is to run. Making it checks all that can be checked.
class TuneRun {
 public:
  explicit TuneRun(const Options& options)
      : options_(options),
        study_(study_of(options)),
        wait_limit_(wait_limit_of(options, Patience::endless)),
        profile_(configured_broker(options)) {
    Timing::from_environment();
    const StudySettings& settings = study_.settings();
    if (const auto key = parameter_of_files(settings); key && options.detach) {
      throw InputError(fmt::format(
          "[space] varies {}, which names files that a learner cannot read; leave out --detach, "
          "or make a study for each value",
          *key));
    }
    if (options.resume) {
      folder_.emplace(study_folder_of(options), StudyFolder::Opening::open);
      folder_->check_resume(settings);
      folder_->replay(study_);
      if (options.detach && settings.has_population()) {
        throw InputError(
            "the members of [pbt] go on from checkpoints in the study's folder, which a learner "
            "cannot read; resume it without --detach");
      }
    } else {
      check_comparable(settings);
    }
    submission_ = prepare_study(settings);
    say_doubts(settings, submission_);
    if (!profile_) plan_ = plan_local_study(settings, options);
    // From here on there is something to clear up, so a signal must not just end the process.
    signals_.emplace();
    if (folder_ || (options.detach && options.out.empty())) return;
    folder_.emplace(options.out.empty() ? default_run_folder(settings.name, job())
                                        : std::filesystem::path(options.out),
                    StudyFolder::Opening::create);
  }

  TuneRun(const TuneRun&) = delete;
  TuneRun& operator=(const TuneRun&) = delete;

  /// A study that never started leaves nothing behind, so the same command can be tried again.
  ~TuneRun() {
    if (folder_ && !is_left_running_) folder_->discard(study_);
  }

  Output run() {
    if (folder_) folder_->hold_to_data(submission_.sample.job.data_fingerprint);
    RunLink link(profile_, plan_, signals_.value(), wait_limit_);
    Client& client = link.client();
    if (!profile_) {
      say("started a private broker{} and {}", plan_.learner.empty() ? "" : ", a learner",
          counted(std::ssize(plan_.workers), "worker"));
    }
    if (!rejoin(client)) start(client);
    is_left_running_ = profile_.has_value();
    if (options_.detach) return detached();
    try {
      return attend(client);
    } catch (const std::exception& error) {
      if (is_left_running_) {
        say("its running trials go on; stop them with `rollq cancel {}{}`", job(), flags());
      }
      say_how_to_go_on();
      if (profile_ || !is_failure_to_write(error)) throw;
      rescue(client, job(), error.what(), [&](const std::filesystem::path& folder) {
        fetch_runs(client.broker(), submission_.job, study_, folder);
      });
    }
  }

 private:
  const std::string& job() const { return submission_.job.id; }
  std::string flags() const { return flags_for_broker(options_, profile_); }

  /// Whether the trials that a killed `rollq tune` left on this broker can be taken over as they
  /// are. Otherwise the folder's last job is first fetched, or stopped.
  bool rejoin(Client& client) {
    Broker& broker = client.broker();
    const JobBegun last = study_.job();
    std::optional<JobEntry> earlier;
    if (profile_ && !last.job.empty()) {
      client.patiently([&] { earlier = read_job(broker, last.job); });
    }
    if (study_.awaits_fetch()) {
      fetch_earlier(client, earlier);
      return false;
    }
    if (!earlier || has_ended(earlier->status)) return false;
    // A machine that lost power may have lost the end of the journal, and not know all that runs.
    if (options_.detach || earlier->cancel || last.boot != boot_id() ||
        !is_same_study(earlier->job, submission_.job)) {
      say("stopping what is left of {}", last.job);
      client.patiently([&] { abandon_study(broker, last.job); });
      return false;
    }
    submission_.job.id = last.job;
    folder_->begin(study_);
    say("{} is still on the broker; taking over its trials", job());
    return true;
  }

  void fetch_earlier(Client& client, const std::optional<JobEntry>& earlier) {
    const std::string folder = folder_->path().string();
    if (!earlier) {
      throw InputError(fmt::format(
          "the study in {0} was detached as {1}, which this broker does not have; resume it on the "
          "broker that does. If its results are gone, add the line {2} to the end of "
          "{0}/journal.jsonl",
          folder, study_.job().job, R"({"event":"fetched"})"));
    }
    if (!has_ended(earlier->status)) {
      throw InputError(fmt::format(
          "the study in {0} is still going as {1}; watch it with `rollq wait {1}{2}`, or first end "
          "it with `rollq cancel {1}{2}`",
          folder, earlier->job.id, flags()));
    }
    client.patiently([&] { fetch_study(client.broker(), *earlier, *folder_); });
    study_ = Study(study_.settings());
    folder_->replay(study_);
  }

  void start(Client& client) {
    client.patiently([] {});
    client.throw_if_interrupted();
    const JobBegun begun{job(), options_.detach ? "" : boot_id()};
    study_.apply(begun);
    if (folder_) {
      folder_->begin(study_);
      folder_->add(std::vector<Record>{begun}, study_);
    }
    if (options_.detach) {
      submission_.journal = folder_ ? folder_->journal() : journal_header() + journal_line(begun);
    } else {
      submission_.job.study->attached =
          fmt::format("{}:{}", host_name(), std::filesystem::absolute(folder_->path()).string());
    }
    client.patiently([&] { submit_study(client.broker(), submission_); });
    const std::int64_t ended = std::ssize(study_.trials()) - study_.count(TrialStatus::stopped);
    const std::string place = study_.generations().empty() ? "after " + counted(ended, "trial")
                                                           : "in " + stage_of(study_);
    say("{} ({}) is submitted{}", job(), printable(study_.settings().name),
        options_.resume ? ", to go on " + place : "");
    if (!study_.has_more()) say_line(how_to_get_more(study_));
  }

  Output detached() const {
    const std::string out = folder_ ? " --out " + shell_quoted(folder_->path().string()) : "";
    say("watch it with `rollq wait {0}{1}`; its results stay until `rollq fetch {0}{2}{1}`", job(),
        flags(), out);
    Output output{.text = job() + "\n"};
    output.data["job"] = job();
    if (folder_) output.data["out"] = folder_->path().string();
    return output;
  }

  Output attend(Client& client) {
    JobEntry claimed;
    client.patiently([&] { claimed = claim_study(client.broker(), job()); });
    StudyWatch watch(client, study_, folder_.value(), std::move(claimed));
    const wire::JobStatusT status = watch.run();
    is_left_running_ = false;
    if (!status.error.empty()) say("{} did not finish: {}", job(), status.error);
    if (folder_->discard(study_)) folder_.reset();
    if (!status.bad_input) say_how_to_go_on();

    Output output = study_output(status, &study_, folder_ ? &*folder_ : nullptr);
    if (!folder_) output.data["out"] = nullptr;
    if (options_.json) say_line(output.text.substr(0, output.text.size() - 1));
    if (status.state == wire::JobState::cancelled) {
      output.status = watch.exit_status().value_or(output.status);
    }
    return output;
  }

  void say_how_to_go_on() const {
    if (!folder_ || !(study_.has_more() || study_.count(TrialStatus::running) > 0)) return;
    const std::filesystem::path& path = folder_->path();
    const bool looks_like_flag = path.string().starts_with('-');
    say("to go on: rollq tune {} --resume{}",
        shell_quoted((looks_like_flag ? "." / path : path).string()), flags());
  }

  const Options& options_;
  Study study_;
  std::optional<Duration> wait_limit_;
  std::optional<Profile> profile_;
  std::optional<StopSignals> signals_;
  std::optional<StudyFolder> folder_;
  StudySubmission submission_;
  LocalPlan plan_;
  bool is_left_running_ = false;
};

}  // namespace

Output tune_command(const Options& options) { return TuneRun(options).run(); }

Output check_study_command(const Options& options) {
  const StudySettings study = read_study_file(options.target, options.overrides);
  check_comparable(study);
  const StudySubmission submission = prepare_study(study);
  const std::string& resolved = submission.job.settings;
  say("{} is a valid study", options.target);
  say_doubts(study, submission);
  return {{{"ok", true}, {"name", study.name}, {"trials", study.trials}, {"resolved", resolved}},
          printable(resolved, true)};
}

}  // namespace rollq
