#include "producer/studies/study_fetch.h"

#include <map>

#include "lib/command/command_folder.h"
#include "lib/core/wire.h"
#include "lib/jobfile/job_file.h"
#include "lib/run/run_mirror.h"
#include "lib/study/journal.h"
#include "lib/study/results.h"
#include "producer/studies/study_job.h"
#include "producer/studies/study_pool.h"

namespace rollq {
namespace {

void fetch_command_run(Broker& broker, const wire::JobT& job, std::int64_t run,
                       const std::filesystem::path& path) {
  History history(broker, stored_command(job, run));
  CommandFolder folder(path);
  while (const std::optional<wire::ReportT> report = history.read_next()) folder.add(*report);
}

void fetch_training_run(Broker& broker, const std::string& id, const std::filesystem::path& path,
                        bool is_needed) {
  const std::optional<JobEntry> entry = read_job(broker, id);
  if (!entry) return;
  if (entry->status.epoch > 0) {
    RunFolder folder = trial_run_folder(path, id);
    RunMirror(broker, id, parse_stored_job(entry->job.settings, id), folder)
        .catch_up(entry->status);
  }
  if (!is_needed) mark_job(broker, id, JobMark::fetched);
}

/// What an interrupted trial left is no part of its next run.
void clear_restarted(const Study& study, const StudyFolder& folder) {
  Study before(study.settings());
  folder.replay(before);
  std::map<std::int64_t, std::string> jobs;
  for (const BegunRun& begun : study.runs()) jobs[begun.run] = begun.job;
  for (const BegunRun& begun : before.runs()) {
    if (begun.job == jobs[begun.run]) continue;
    std::filesystem::remove_all(folder.path() / run_folder_of(study.settings(), begun.run));
  }
}

}  // namespace

void fetch_runs(Broker& broker, const wire::JobT& job, const Study& study,
                const std::filesystem::path& folder) {
  const StudySettings& settings = study.settings();
  for (const auto& [run, its_job, status] : study.runs()) {
    const std::filesystem::path path = folder / run_folder_of(settings, run);
    if (settings.trains()) {
      fetch_training_run(broker, trial_job_id(job.id, run), path, /*is_needed=*/true);
    } else {
      fetch_command_run(broker, job, run, path);
    }
  }
}

Study fetch_study(Broker& broker, const JobEntry& entry, StudyFolder& folder) {
  const std::string& job = entry.job.id;
  Study study(settings_of_study(entry.job));
  const StudySettings& settings = study.settings();
  const std::string journal = read_journal(broker, entry.job);
  replay_journal(journal, job, study);
  if (settings.trains()) {
    folder.hold_to_data(decode<wire::JobT>(entry.job.study->sample_job).data_fingerprint);
  }
  clear_restarted(study, folder);
  // First, so that a fetch that is cut short can be repeated into the same folder.
  folder.replace_journal(journal);
  folder.begin(study);

  Reminder progress(broker.timing().silence());
  const Time start = Clock::now();
  for (const auto& [run, its_job, status] : study.runs()) {
    if (its_job != job) continue;
    const std::filesystem::path path = folder.path() / run_folder_of(settings, run);
    if (settings.trains()) {
      // The next generation goes on from the checkpoints that the broker has of the newest two.
      const bool is_parent = settings.has_population() &&
                             settings.generation_of(run) + 2 >= std::ssize(study.generations());
      const bool is_needed = !has_ended(entry.status) && (status < TrialStatus::done || is_parent);
      fetch_training_run(broker, trial_job_id(job, run), path, is_needed);
      if (status == TrialStatus::done && !std::filesystem::exists(path)) {
        say("{} is missing: the broker removed that trial after someone else fetched it",
            path.string());
      }
    } else {
      fetch_command_run(broker, entry.job, run, path);
    }
    if (Clock::now() - start < broker.timing().silence()) continue;
    progress.say(
        fmt::format("fetching trial {} of {}", settings.trial_of(run), study.trials().size()));
  }
  if (has_ended(entry.status)) folder.add(std::vector<Record>{JobFetched()}, study);
  folder.finish(study);
  if (has_ended(entry.status)) {
    mark_job(broker, job, JobMark::fetched);
  } else {
    // So that its unfinished trials show as running.
    study.take_over();
  }
  return study;
}

}  // namespace rollq
