#include <set>
#include <sstream>

#include "lib/broker/job_events.h"
#include "lib/command/command_folder.h"
#include "lib/command/command_settings.h"
#include "lib/core/text.h"
#include "lib/run/metric_file.h"
#include "lib/study/journal.h"
#include "lib/study/results.h"
#include "producer/cli/command_follower.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/json_lines.h"
#include "producer/cli/script_commands.h"
#include "producer/studies/study_job.h"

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
  CommandFollower follower(client, stored_command(entry.job), [&](const wire::ReportT& report) {
    std::istringstream text(metric_lines(report));
    for (std::string line; std::getline(text, line);) lines.add(Json::parse(line));
  });
  if (!options.follow) return follower.catch_up();
  follower.join();
  follower.follow();
}

/// From the journal alone, so that looking marks nothing as fetched.
void add_trials(Client& client, const JobEntry& entry, const Options& options, JsonLines& lines) {
  const std::string& job = entry.job.id;
  if (options.follow) {
    throw InputError(
        fmt::format("-f: {0} is a study; follow it with: rollq wait {0}{1}", job, client.flags));
  }
  if (is_attached(entry.job)) {
    throw InputError(fmt::format("{} is not detached, so its trials are listed in {}", job,
                                 printable(entry.job.study->attached)));
  }
  Study study(settings_of_study(entry.job));
  std::string journal;
  client.patiently([&] { journal = read_journal(client.broker(), entry.job); });
  replay_journal(journal, job, study);
  // So that its unfinished trials show as running.
  if (!has_ended(entry.status)) study.take_over();
  for (std::int64_t trial = 0; trial < std::ssize(study.trials()); ++trial) {
    lines.add(trial_json(study, trial));
  }
}

}  // namespace

Output metrics_command(const Options& options, bool evaluations) {
  RemoteClient remote(options, options.follow ? Patience::endless : Patience::brief);
  const JobEntry entry = remote.client.find_job(options.target);
  const std::string& job = entry.job.id;
  const JobKind* kind = &kind_of(entry);
  const bool is_training = kind != &study_jobs() && kind != &command_jobs();
  if (evaluations && !is_training) {
    throw InputError(fmt::format("--evaluations: {} is not a training job, so it has none", job));
  }
  JsonLines lines(options);
  if (is_training) {
    add_updates(remote.client, job, options, evaluations, lines);
  } else if (kind == &study_jobs()) {
    add_trials(remote.client, entry, options, lines);
  } else {
    add_readings(remote.client, entry, options, lines);
  }
  return {{{"job", job}, {"rows", lines.take()}}};
}

}  // namespace rollq
