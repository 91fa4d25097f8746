// The commands that take a JOB, for one that `rollq run` submitted.
#include "lib/broker/storage.h"
#include "lib/command/command_settings.h"
#include "lib/command/shipping.h"
#include "lib/core/text.h"
#include "producer/cli/command_follower.h"
#include "producer/cli/command_view.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/job_view.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxOutputInJson = std::size_t{64} << 20;

wire::ReportT newest_report(Client& client, const wire::CommandT& command) {
  History history(client.broker(), command);
  client.patiently([&] { history.skip_to_end(); });
  return history.latest();
}

void say_remarks(const wire::ReportT& report) {
  for (const std::string& remark : remarks_on(report)) say_line(remark);
}

class CommandJobs : public JobKind {
 public:
  std::string name(const JobEntry& entry) const override { return entry.job.settings; }

  bool has_ended(Client& client, const JobEntry& entry) const override {
    const wire::ReportT latest = newest_report(client, stored_command(entry.job));
    return is_over(latest) || latest.stopping;
  }

  JobSummary summary(Client& client, const JobEntry& entry) const override {
    const Json data = status(client, entry).data;
    const Json& note = data["waiting"].is_null() ? data["error"] : data["waiting"];
    return {data, name(entry), data["status"],
            "-",  "-",         note.is_null() ? "" : note.get<std::string>()};
  }

  Output status(Client& client, const JobEntry& entry) const override {
    const wire::CommandT command = stored_command(entry.job);
    History history(client.broker(), command);
    client.patiently([&] { history.skip_to_end(); });
    const wire::ReportT& latest = history.latest();
    if (is_over(latest)) return command_output(command, latest, {});
    client.roster().wait_for_answers();
    // Workers cannot tell who else there is, so this is left to whoever asks.
    client.patiently([&] {
      migrate_command(client.broker(), command);
      if (!is_running(latest) && !latest.set_aside.empty()) {
        while (!client.roster().is_complete() && client.broker().control().is_up()) client.pause();
        client.broker().require_ready();
        fail_if_all_set_aside(command, history, client.roster().members());
      }
    });
    const Timing& timing = client.broker().timing();
    return command_output(command, latest,
                          waiting_of(command, latest, client.roster().members(), timing));
  }

  Output logs(Client& client, const JobEntry& entry, const Options& options) const override {
    std::array<std::string, 2> streams;
    CommandFollower follower(client, stored_command(entry.job), [&](const wire::ReportT& report) {
      if (options.json) {
        streams[0] += text_of(report.output);
        streams[1] += text_of(report.errors);
        if (streams[0].size() + streams[1].size() > kMaxOutputInJson) {
          throw InputError("its output is over the 64 MiB that --json takes; leave --json out");
        }
      } else {
        pass_output_on(report, false);
      }
      say_remarks(report);
    });
    if (options.follow) {
      follower.join();
      follower.follow();
    } else {
      follower.catch_up();
    }
    return {{{"job", entry.job.id}, {"stdout", streams[0]}, {"stderr", streams[1]}}};
  }

  Output wait(Client& client, const JobEntry& entry) const override {
    CommandFollower follower(client, stored_command(entry.job), say_remarks);
    follower.join();
    follower.follow();
    return command_output(stored_command(entry.job), follower.latest(), {});
  }

  Output cancel(Client& client, const JobEntry& entry) const override {
    if (is_over(newest_report(client, stored_command(entry.job)))) {
      say("{} had already ended", entry.job.id);
      return status(client, entry);
    }
    CommandFollower follower(client, stored_command(entry.job), [](const wire::ReportT&) {});
    follower.join();
    try {
      follower.stop();
    } catch (const WaitedTooLong& waited) {
      if (!tells_of_full_broker(waited.what()) || !has_ended(client, entry)) throw;
      say("it is stopping, and the broker is too full to record its end; `rollq clean {}{}` "
          "removes it",
          entry.job.id, client.flags);
      return status(client, entry);
    }
    return command_output(stored_command(entry.job), follower.latest(), {});
  }

  Output fetch(Client& client, const JobEntry& entry, const Options& options) const override {
    const std::filesystem::path path =
        options.out.empty()
            ? default_run_folder(std::filesystem::path(name(entry)).filename(), entry.job.id)
            : std::filesystem::path(options.out);
    CommandOut out(path, entry.job.id);
    out.claim();
    CommandFollower follower(client, stored_command(entry.job), [&](const wire::ReportT& report) {
      out.add(report, true);
      if (report.kind == wire::ReportKind::taken) say_remarks(report);
    });
    follower.catch_up();
    Output output = command_output(stored_command(entry.job), follower.latest(), {});
    out.finish(output, follower.metrics(), true);
    output.text += render_table({{"out    ", path.string()}});
    if (is_over(follower.latest())) {
      client.patiently([&] { mark_job(client.broker(), entry.job.id, JobMark::fetched); });
    } else {
      say("{} has not ended; fetch it again for the rest", entry.job.id);
    }
    return output;
  }
};

}  // namespace

const JobKind& command_jobs() {
  static const CommandJobs kJobs;
  return kJobs;
}

}  // namespace rollq
