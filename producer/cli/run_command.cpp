#include "lib/broker/placement.h"
#include "lib/command/sealing.h"
#include "lib/command/shipping.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "producer/cli/command_follower.h"
#include "producer/cli/command_view.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/job_view.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/rescue.h"
#include "producer/cli/run_options.h"

namespace rollq {
namespace {

/// From here on, a status says that something could not be run.
constexpr int kMinShellStatus = 126;
/// Nobody else can read a private broker, so it need hold only the output that is on its way.
constexpr std::int64_t kLocalOutputLimit = std::int64_t{16} << 20;

std::string program_of(const CommandSettings& settings) {
  return with_output_folder(settings.arguments.front(), "{dir}");
}

/// Making it checks all that can be checked.
class CommandRun {
 public:
  CommandRun(const Options& options, CommandSettings settings)
      : options_(options),
        settings_(std::move(settings)),
        wait_limit_(wait_limit_of(options, Patience::endless)),
        profile_(configured_broker(options)),
        packed_(files_of(settings_, {})),
        out_(options.out.empty()
                 ? default_run_folder(std::filesystem::path(program_of(settings_)).filename(), job_)
                 : std::filesystem::path(options.out),
             job_) {
    if (options.detach && !options.out.empty()) {
      throw InputError("with --detach, give --out to `rollq fetch` instead");
    }
    // A program that is not told of {dir} most likely leaves nothing, and may run in any folder.
    const auto names_folder = [](const std::string& word) {
      return holds(word, kOutputFolderMark);
    };
    const bool has_results = std::ranges::any_of(settings_.arguments, names_folder);
    if (!options.out.empty() || (has_results && !options.detach)) out_.claim();
  }

  Output run() {
    const wire::RequirementsT needs = requirements_of(command_of(settings_, job_, 0, {}));
    const LocalPlan plan = profile_ ? LocalPlan() : plan_local_commands(needs, options_);
    StopSignals signals;
    RunLink link(profile_, plan, signals, wait_limit_);
    Client& client = link.client();

    wire::CommandT command = store_command(client, job_, settings_, packed_);
    command.is_followed = !options_.detach;
    if (!profile_) command.output_limit = kLocalOutputLimit;
    CommandFollower follower(client, command, [&](const auto& report) {
      show(report);
      follower.set_keeps_files(write_failure_.empty());
    });
    follower.launch();
    if (!options_.detach) return attend(client, command, follower);
    say("watch it with `rollq logs -f {0}{1}`; its results stay until `rollq fetch {0}{1}`", job_,
        flags_for_broker(options_, profile_));
    return {{{"job", job_}}, job_ + "\n"};
  }

 private:
  void show(const wire::ReportT& report) {
    if (report.kind == wire::ReportKind::started) {
      say("{} runs on worker {}, host {}{}", job_, printable(report.worker_name),
          printable(report.host), report.device.empty() ? "" : ", GPU " + printable(report.device));
    }
    write_out([&] { out_.add(report, !options_.out.empty()); });
    if (!is_output_closed_) {
      is_output_closed_ = true;
      pass_output_on(report, options_.json);
      is_output_closed_ = false;
    }
    // There is no other machine to try, so its last report is about to say the same.
    if (!profile_ && has_set_aside(report) && !report.last) return;
    for (const std::string& remark : remarks_on(report)) say_line(remark);
  }

  /// The program runs on after a failure, since the broker still gets its results.
  void write_out(const std::function<void()>& write) {
    try {
      if (write_failure_.empty()) write();
    } catch (const std::exception& error) {
      if (!is_failure_to_write(error)) throw;
      write_failure_ = error.what();
    }
  }

  [[noreturn]] void keep_elsewhere(Client& client) const {
    if (profile_) {
      throw Error(fmt::format("{}. Get its results with: rollq fetch {} --out FOLDER{}",
                              write_failure_, job_, flags_for_broker(options_, profile_)));
    }
    const JobEntry entry = client.find_job(job_);
    rescue(client, job_, write_failure_, [&](const std::filesystem::path& folder) {
      Options into;
      into.out = folder;
      command_jobs().fetch(client, entry, into);
    });
  }

  Output attend(Client& client, const wire::CommandT& command, CommandFollower& follower) {
    std::optional<int> exit_status;
    std::string error;
    try {
      follower.follow();
    } catch (const Interrupted&) {
      if (client.is_interrupted()) client.forgive_signal();
      if (!is_output_closed_) say("stopping it; Ctrl-C again quits without waiting");
      follower.stop();
      exit_status = kExitInterrupted;
    } catch (const OutputFailed& failure) {
      follower.stop();
      throw Error(fmt::format("{}: {}", job_, failure.what()));
    } catch (const WaitedTooLong& waited) {
      if (!client.broker().control().is_up()) {
        throw UnavailableError(
            fmt::format("{}. {} goes on without this command", waited.what(), job_));
      }
      follower.stop();
      error = fmt::format("--wait-limit has passed: {}", waited.what());
      exit_status = kExitUnavailable;
    }
    wire::ReportT ended = follower.latest();
    if (!error.empty()) ended.error = error;
    Output output = command_output(command, ended, {});
    write_out([&] { out_.finish(output, follower.metrics(), !options_.out.empty()); });
    if (!write_failure_.empty()) keep_elsewhere(client);
    if (profile_) client.patiently([&] { mark_job(client.broker(), job_, JobMark::fetched); });
    say_how_it_went(ended, output);
    output.text.clear();
    if (!has_succeeded(ended)) output.status = exit_status.value_or(output.status);
    return output;
  }

  void say_how_it_went(const wire::ReportT& ended, const Output& output) const {
    // As in a shell, a program that fails in the usual way speaks for itself.
    const bool is_usual =
        ended.ending == wire::CommandEnding::exited && ended.exit_status < kMinShellStatus;
    if (!is_usual && !is_output_closed_) say("{}: {}", job_, printable(ended.error));
    if (output.status != 0 && !ended.stopping) {
      for (const std::string& path : files_left_behind(settings_, packed_, {})) {
        say("{} is here, but was not sent; if the program reads it, add --file {}", printable(path),
            shell_quoted(printable(path)));
      }
    }
    if (const Json& out = output.data["out"]; !out.is_null()) {
      say("what it left is in {}", out.get<std::string>());
    }
  }

  const Options& options_;
  CommandSettings settings_;
  std::optional<Duration> wait_limit_;
  std::optional<Profile> profile_;
  Packed packed_;
  std::string job_ = new_job_id();
  CommandOut out_;
  std::string write_failure_;
  bool is_output_closed_ = false;
};

}  // namespace

wire::CommandT store_command(Client& client, const std::string& id, const CommandSettings& settings,
                             const Packed& packed) {
  wire::CommandT command;
  const std::string secret = new_secret();
  wire::JobT job;
  job.id = id;
  job.kind = capability::kCommand;
  job.settings = program_of(settings);
  client.patiently([&] {
    command = command_of(settings, id, 0, ship_bundle(client.broker(), id, packed));
    command.secret = secret;
    wire::CommandT recorded = command;
    for (std::string& variable : recorded.variables) variable.erase(variable.find('='));
    job.submitted = wall_time();
    job.command = encode(std::move(recorded));
    client.throw_if_interrupted();
    client.submitter().submit(job, !packed.bundle.paths.empty());
  });
  return command;
}

Output run_command(const Options& options, const RunOptions& run) {
  return CommandRun(options, settings_from(run)).run();
}

}  // namespace rollq
