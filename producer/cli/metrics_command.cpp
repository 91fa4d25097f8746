#include <set>
#include <sstream>

#include "lib/broker/job_events.h"
#include "lib/command/command_folder.h"
#include "lib/command/command_settings.h"
#include "lib/job/metric_file.h"
#include "producer/cli/command_follower.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/json_lines.h"
#include "producer/cli/script_commands.h"

namespace rollq {
namespace {

/// A learner that takes a job over repeats the updates since its checkpoint. Each is given once.
void add_updates(Client& client, const std::string& job, const Options& options, bool evaluations,
                 JsonLines& lines) {
  EventReader reader(client.broker(), job);
  std::set<std::int64_t> given;
  const auto read_new = [&] {
    while (const auto events = reader.next()) {
      const auto& packed = evaluations ? events->evaluations : events->metrics;
      for (const MetricRow& row : unpack_rows(packed.get())) {
        if (given.insert(row.update).second) lines.add(Json::parse(metric_line(row)));
      }
    }
  };
  if (!options.follow) return client.patiently(read_new);
  Follower follower(client, job, [&](const wire::JobStatusT&) { read_new(); });
  follower.hide_progress();
  follower.follow();
}

void add_readings(Client& client, const JobEntry& entry, const Options& options, JsonLines& lines) {
  wire::CommandT command = decode_command(entry.job.command);
  command.job = entry.job.id;
  CommandFollower follower(client, command, [&](const wire::ReportT& report) {
    std::istringstream text(metric_lines(report));
    for (std::string line; std::getline(text, line);) lines.add(Json::parse(line));
  });
  if (!options.follow) return follower.catch_up();
  follower.join();
  follower.follow();
}

}  // namespace

Output metrics_command(const Options& options, bool evaluations) {
  RemoteClient remote(options, options.follow ? Patience::endless : Patience::brief);
  const JobEntry entry = remote.client.find_job(options.target);
  const std::string& job = entry.job.id;
  const JobKind* kind = &kind_of(entry);
  if (kind == &study_jobs()) {
    throw InputError(fmt::format(
        "{0} is a study, whose metrics are in its trials' folders; get them with: rollq fetch {0}",
        job));
  }
  JsonLines lines(options);
  if (kind != &command_jobs()) {
    add_updates(remote.client, job, options, evaluations, lines);
  } else if (evaluations) {
    throw InputError(fmt::format("--evaluations: {} is a program, which has none", job));
  } else {
    add_readings(remote.client, entry, options, lines);
  }
  return {{{"job", job}, {"rows", lines.take()}}};
}

}  // namespace rollq
