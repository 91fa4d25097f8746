// `rollq train --seeds`: one job for each seed, followed together.
#include <list>
#include <ranges>

#include "lib/core/program.h"
#include "lib/core/text.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_view.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/rescue.h"
#include "producer/cli/seed_set.h"
#include "producer/cli/table.h"
#include "producer/cli/train_job.h"

namespace rollq {
namespace {

struct SeedRun {
  std::int64_t seed = 0;
  std::optional<TrainJob> job;
  std::optional<Follower> follower;
  wire::JobStatusT status;
  std::int64_t shown_update = 0;

  std::string about(std::string_view text) const { return fmt::format("seed {}: {}", seed, text); }
};

/// Making it checks all that can be checked.
class SeedsCommand {
 public:
  explicit SeedsCommand(const Options& options)
      : options_(options),
        wait_limit_(wait_limit_of(options, Patience::endless)),
        profile_(configured_broker(options)),
        timing_(Timing::from_environment()),
        set_(options),
        slowness_(timing_.reminder()) {
    for (const std::int64_t seed : set_.seeds()) {
      const bool is_resumed = options.resume && RunFolder::holds_run(set_.folder_of(seed));
      SeedRun& run = runs_.emplace_back();
      run.seed = seed;
      run.job.emplace(options, profile_, set_.job_of(seed), is_resumed ? set_.folder_of(seed) : "");
    }
    const TrainJob& first = runs_.front().job.value();
    if (!profile_) {
      JobSettings all = first.settings();
      // The lanes of all that may run at once, so that there are workers for them.
      all.rollout.lanes *= static_cast<int>(runs_.size());
      plan_ = plan_local_run(all, options, static_cast<int>(runs_.size()));
    }
    // From here on there is something to clear up, so a signal must not just end the process.
    signals_.emplace();
    set_.store(default_run_folder(first.settings().name, first.id()));
    for (SeedRun& run : runs_) run.job->make_folder(set_.folder_of(run.seed));
  }

  Output run() {
    Client& client = link_.emplace(profile_, plan_, signals_.value(), wait_limit_).client();
    if (!profile_) {
      say("started a private broker, a learner and {}",
          counted(std::ssize(plan_.workers), "worker"));
    }
    for (SeedRun& run : runs_) run.job->begin(client);
    if (options_.detach) return detached();
    try {
      return attend(client);
    } catch (const std::exception& error) {
      if (profile_ || !is_failure_to_write(error)) throw;
      rescue_all(client, error.what());
    }
  }

 private:
  std::string resume_line() const {
    return fmt::format("rollq train {} --resume{}", folder_word(set_.path()),
                       flags_for_broker(options_, profile_));
  }

  std::string left_running() const {
    return "the jobs go on without this command; get their results with: " + resume_line();
  }

  Output detached() const {
    say_line(left_running());
    Output output;
    for (const SeedRun& run : runs_) {
      output.text += run.job->id() + "\n";
      output.data["runs"].push_back(
          {{"seed", run.seed}, {"job", run.job->id()}, {"out", set_.folder_of(run.seed).string()}});
    }
    output.data["out"] = set_.path().string();
    return output;
  }

  Output attend(Client& client) {
    for (SeedRun& run : runs_) {
      run.job->attach(client, [&run](const std::string& line) { say_line(run.about(line)); });
      run.follower.emplace(client, run.job->id(),
                           [&run](const wire::JobStatusT& status) { run.job->keep(status); });
    }
    std::optional<int> exit_status;
    try {
      follow(client);
    } catch (const Interrupted&) {
      if (profile_ && !client.heard_ctrl_c()) throw Interrupted(left_running());
      client.forgive_signal();
      say("stopping each run with a checkpoint; Ctrl-C again quits without one");
      cancel(client);
      exit_status = kExitInterrupted;
    } catch (const WaitedTooLong& error) {
      if (!client.broker().control().is_up()) {
        throw UnavailableError(fmt::format("{}. {}", error.what(), left_running()));
      }
      say("--wait-limit has passed: {}", error.what());
      cancel(client);
      exit_status = kExitUnavailable;
    }
    Output output = conclude(client);
    if (output.data["status"] != "done") output.status = exit_status.value_or(output.status);
    return output;
  }

  void follow(Client& client) {
    for (const SeedRun* heard = nullptr;; client.pause()) {
      std::vector<SeedRun*> going;
      for (SeedRun& run : runs_) {
        if (!has_ended(run.status)) client.patiently([&] { run.status = run.follower->look(); });
        if (!has_ended(run.status)) going.push_back(&run);
      }
      if (going.empty()) return;
      client.throw_if_interrupted();
      if (heard != going.front()) client.listen_to(going.front()->job->id());
      heard = going.front();
      show(client, going);
    }
  }

  void show(Client& client, const std::vector<SeedRun*>& going) {
    const bool is_due = Clock::now() - shown_ >= timing_.silence();
    if (is_due) shown_ = Clock::now();
    const auto is_running = [](const SeedRun* run) {
      return run->status.state == wire::JobState::running;
    };
    const bool any_runs = std::ranges::any_of(going, is_running);
    std::string blocked;
    bool any_moves = false;
    for (SeedRun* run : going) {
      const wire::JobStatusT& status = run->status;
      // To wait for room behind another seed is the way of things.
      if (any_runs && !is_running(run)) continue;
      if (is_due && std::exchange(run->shown_update, status.updates) != status.updates) {
        say_line(run->about(progress_line(status)));
      }
      const std::string waiting = run->about(printable(status.waiting));
      any_moves |= !status.blocked;
      if (status.blocked && blocked.empty()) blocked = waiting;
      if (!status.blocked && !status.waiting.empty()) slowness_.say("waiting: " + waiting);
      if (!status.working.empty())
        slowness_.say("working: " + run->about(printable(status.working)));
      for (const std::string& note : status.notes) slowness_.say("note: " + printable(note));
      if (is_due && !status.advice.empty()) slowness_.say("  advice: " + status.advice);
    }
    if (!any_moves) return client.blocked(blocked);
    client.unblocked();
    if (!blocked.empty()) slowness_.say("waiting: " + blocked);
  }

  /// All are told before any is waited for, or a queued one would start in the room that is freed.
  void cancel(Client& client) {
    for (SeedRun& run : std::views::reverse(runs_)) {
      if (has_ended(run.status)) continue;
      client.patiently([&] { mark_job(client.broker(), run.job->id(), JobMark::cancel); });
    }
    for (SeedRun& run : runs_) {
      if (has_ended(run.status)) continue;
      client.listen_to(run.job->id());
      run.status = run.follower->cancel();
    }
  }

  [[noreturn]] void rescue_all(Client& client, const std::string& cause) {
    for (SeedRun& run : runs_) run.follower.emplace(client, run.job->id());
    cancel(client);
    rescue(client, runs_.front().job->id(), cause, [&](const std::filesystem::path& path) {
      for (const SeedRun& run : runs_) {
        run.job->copy_to(client, run.status, path / set_.folder_of(run.seed).filename());
      }
    });
  }

  Output conclude(Client& client) {
    Output output{{{"status", "done"}, {"out", set_.path().string()}}};
    std::vector<TableRow> rows = {{"SEED", "STATUS", "STEPS", "RETURN", "EVALUATION", "ERROR"}};
    bool any_has_results = false;
    for (SeedRun& run : runs_) {
      const wire::JobStatusT& status = run.status;
      Output own = run.job->conclude(client, status);
      any_has_results |= !own.data["out"].is_null();
      if (status.state != wire::JobState::done && output.data["status"] == "done") {
        output.data["status"] = state_name(status.state);
        output.status = own.status;
      }
      own.data["seed"] = run.seed;
      output.data["runs"].push_back(std::move(own.data));
      rows.push_back({std::to_string(run.seed), state_name(status.state), with_commas(status.steps),
                      shown_return(status.return_mean), shown_return(status.evaluation_return),
                      first_and_last_line(status.error)});
    }
    if (output.data["status"] == "done") rows[0].pop_back();
    output.text = render_table(rows);
    if (!any_has_results && !options_.resume) {
      output.data["out"] = nullptr;
      return output;
    }
    output.text += "\n" + render_table({{"out", set_.path().string()},
                                        {"compare", "rollq compare " + folder_word(set_.path())}});
    say_what_next(output.data["status"] == "done");
    return output;
  }

  void say_what_next(bool are_done) const {
    const auto had_nothing_to_do = [](const SeedRun& run) {
      return run.job->was_done_already(run.status);
    };
    if (!are_done) {
      say("to go on from their last checkpoints: {}", resume_line());
    } else if (std::ranges::all_of(runs_, had_nothing_to_do)) {
      say("the runs had already reached stop.{0}; to go on, add --set stop.{0}=VALUE, or more "
          "--seeds",
          runs_.front().status.stopped_by);
    }
  }

  const Options& options_;
  std::optional<Duration> wait_limit_;
  std::optional<Profile> profile_;
  Timing timing_;
  std::optional<StopSignals> signals_;
  SeedSet set_;
  LocalPlan plan_;
  std::optional<RunLink> link_;
  std::list<SeedRun> runs_;
  Reminder slowness_;
  Time shown_ = Clock::now();
};

}  // namespace

Output train_seeds(const Options& options) { return SeedsCommand(options).run(); }

}  // namespace rollq
