// The commands that take a JOB, for a study.
#include "lib/core/text.h"
#include "lib/study/journal.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_kind.h"
#include "producer/cli/job_view.h"
#include "producer/cli/study_view.h"
#include "producer/studies/study_fetch.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

JobEntry reread(Client& client, const std::string& job) {
  std::optional<JobEntry> entry;
  client.patiently([&] { entry = read_job(client.broker(), job); });
  if (!entry) throw Error(fmt::format("the broker no longer has {}", job));
  return std::move(*entry);
}

void require_own_folder(const StudyFolder& folder, const std::string& job) {
  const std::string last = last_job_in(folder.journal());
  if (last.empty() || last == job) return;
  throw InputError(fmt::format("{} holds another study, that of {}; give --out a new folder",
                               folder.path().string(), last));
}

class StudyJobs final : public TrainJobs {
 public:
  JobSummary summary(Client& client, const JobEntry& entry) const override {
    const wire::JobStatusT status = current_status(client, entry);
    std::string note = status.error.empty() ? status.waiting : first_and_last_line(status.error);
    if (note.empty() && status.study && (entry.fetched || !rollq::has_ended(status))) {
      note = study_line(*status.study);
    }
    return {study_output(status).data,
            status.name,
            state_name(status.state),
            "-",
            shown_return(status.study ? status.study->best_value : std::nullopt),
            note};
  }

  Output status(Client& client, const JobEntry& entry) const override {
    return study_output(current_status(client, entry));
  }

  Output wait(Client& client, const JobEntry& entry) const override {
    std::string shown;
    Follower follower(client, entry.job.id, [&, next = Time()](const auto& status) mutable {
      if (!status.study || Clock::now() < next) return;
      const std::string line = study_line(*status.study);
      if (std::exchange(shown, line) == line) return;
      say_line(line);
      next = Clock::now() + client.broker().timing().heartbeat();
    });
    const wire::JobStatusT status = follower.follow();
    if (is_attached(entry.job) || status.bad_input) return study_output(status);
    Study study(settings_of_study(entry.job));
    std::string journal;
    client.patiently([&] { journal = read_journal(client.broker(), entry.job); });
    replay_journal(journal, status.job, study);
    return study_output(status, &study);
  }

  Output cancel(Client& client, const JobEntry& entry) const override {
    const std::string& job = entry.job.id;
    if (rollq::has_ended(entry.status)) {
      say("{} had already ended", job);
      return status(client, entry);
    }
    const Timing& timing = client.broker().timing();
    client.listen_to(job);
    client.patiently([&] { mark_job(client.broker(), job, JobMark::cancel); });
    Reminder reminder(timing.reminder());
    const Time start = Clock::now();
    Time heard = start;
    for (std::uint64_t revision = entry.revision;; client.pause()) {
      const JobEntry now = reread(client, job);
      if (rollq::has_ended(now.status)) return status(client, now);
      client.throw_if_interrupted();
      if (std::exchange(revision, now.revision) != now.revision) heard = Clock::now();
      if (now.status.state == wire::JobState::queued || Clock::now() - heard > timing.lease) {
        client.patiently([&] { abandon_study(client.broker(), job); });
      } else if (Clock::now() - start > timing.silence()) {
        reminder.say(Clock::now() - heard > timing.silence()
                         ? "waiting: its driver is silent, so its trials will be stopped from here"
                         : "waiting: " + printable(now.status.waiting));
      }
    }
  }

  Output fetch(Client& client, const JobEntry& entry, const Options& options) const override {
    const std::string& job = entry.job.id;
    if (is_attached(entry.job)) {
      throw InputError(fmt::format("{} is not detached, so its results are already in {}", job,
                                   printable(entry.job.study->attached)));
    }
    const wire::JobStatusT status = current_status(client, entry);
    const std::filesystem::path path = options.out.empty() ? default_run_folder(status.name, job)
                                                           : std::filesystem::path(options.out);
    StudyFolder folder(path, StudyFolder::holds_study(path) ? StudyFolder::Opening::open
                                                            : StudyFolder::Opening::create);
    require_own_folder(folder, job);
    std::optional<Study> study;
    client.patiently([&] { study = fetch_study(client.broker(), entry, folder); });
    if (!rollq::has_ended(status)) say("{} has not ended; fetch it again for the rest", job);
    return study_output(status, &*study, &folder);
  }

  void remove(Broker& broker, const JobEntry& entry) const override {
    if (!entry.job.study->job_file.empty()) {
      for (const std::string& trial : trial_jobs_of(broker, entry.job.id))
        remove_job(broker, trial);
    }
    remove_job(broker, entry.job.id);
  }
};

}  // namespace

const JobKind& study_jobs() {
  static const StudyJobs kStudies;
  return kStudies;
}

}  // namespace rollq
