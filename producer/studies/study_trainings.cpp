// A study's runs as training jobs.
#include <cmath>
#include <mutex>

#include "lib/broker/placement.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/task_defaults.h"
#include "lib/run/run_mirror.h"
#include "lib/study/member_job.h"
#include "lib/study/results.h"
#include "lib/study/trial_job.h"
#include "producer/drivers/requirements.h"
#include "producer/studies/member_start.h"
#include "producer/studies/study_job.h"
#include "producer/studies/study_pool.h"

namespace rollq {
namespace {

/// After so many rows with a return, a job has shown all its metrics, unless callbacks add some.
constexpr int kTellingUpdates = 20;
constexpr int kTellingEvaluations = 2;

/// A job's updates, or its evaluations.
struct RowsHeard {
  /// A job that goes back to a checkpoint makes rows again, which are not passed on.
  std::int64_t last_update = -1;
  int with_return = 0;
};

struct TrialJob {
  TrialJob(Broker& broker, const std::string& job, JobSettings its_settings)
      : id(job), settings(std::move(its_settings)), events(broker, job) {}

  std::string id;
  JobSettings settings;
  /// Its job file's stop.updates, which a member's `settings` replace by the end of its generation.
  std::optional<std::int64_t> last_update;
  wire::JobStatusT status;
  EventReader events;
  RowsHeard updates;
  RowsHeard evaluations;
  bool is_cancelled = false;
  bool is_over = false;
  std::optional<RunFolder> folder;
  std::optional<RunMirror> mirror;
};

RunEnd end_of_job(const TrialJob& job) {
  const wire::JobStatusT& status = job.status;
  RunEnd end{RunEnd::Kind::stopped, status.error, status.seconds, status.learner_name};
  if (status.state == wire::JobState::done) end.kind = RunEnd::Kind::succeeded;
  if (status.state == wire::JobState::failed) end.kind = RunEnd::Kind::failed;
  end.steps = status.steps;
  end.is_last =
      status.state == wire::JobState::done &&
      (status.stopped_by != "updates" || status.updates >= job.last_update.value_or(INT64_MAX));
  return end;
}

/// `problem` is why no learner could start it now.
Waiting waiting_of_job(const wire::JobStatusT& status, const std::string& problem, bool is_hosted) {
  if (is_hosted) return {status.waiting, status.blocked, status.working};
  if (status.state == wire::JobState::queued) return {problem, !problem.empty()};
  return {fmt::format("its learner {} has gone quiet; {}", status.learner_name,
                      problem.empty() ? "another takes over" : problem),
          !problem.empty()};
}

class JobPool final : public TrialPool {
 public:
  explicit JobPool(Parts parts)
      : parts_(std::move(parts)),
        requirements_(learner_requirements(sample_job(parts_.study.settings()))),
        notices_(parts_.broker.control().subscribe(
            parts_.broker.names().job_notice("*"),
            [this](const Message& message) { hear(last_token(message.subject)); })) {}

  void launch(std::int64_t run) override {
    const std::string id = trial_job_id(parts_.job.id, run);
    const StudySettings& study = parts_.study.settings();
    JobSettings settings;
    std::optional<Submission> own;
    try {
      settings = settings_of(run);
      if (parameter_of_files(study)) own = own_submission(settings, study, parts_.job);
    } catch (const InputError& error) {
      return parts_.study.on_end(run, {RunEnd::Kind::failed, error.what()});
    }
    if (!own && !sample_) sample_ = read_sample(parts_.broker, parts_.job);
    std::optional<MemberStart> start;
    if (const std::optional<std::int64_t> parent = parts_.study.parent_run(run)) {
      start.emplace(parts_, *parent);
      fit_to_run(settings, start->checkpoint());
      start->apply_to(own ? *own : own.emplace(*sample_));
    }
    const std::optional<std::int64_t> last_update = settings.stop.updates;
    if (study.has_population()) {
      // Its schedules have been stretched to the job's own stop by now, and keep that horizon.
      stop_by(settings.stop.updates, end_of_generation(study, study.generation_of(run)));
    }
    Submission& submission = own ? *own : *sample_;
    submission.job.id = id;
    submission.job.settings = resolved_job(settings);
    submission.job.submitted = wall_time();
    submit(parts_.broker, submission);
    jobs_.try_emplace(run, parts_.broker, id, std::move(settings)).first->second.last_update =
        last_update;
    hear(id);
  }

  void stop(std::int64_t run) override {
    const auto found = jobs_.find(run);
    if (found == jobs_.end() || found->second.is_over) return;
    mark_job(parts_.broker, found->second.id, JobMark::cancel);
    found->second.is_cancelled = true;
  }

  void poll() override {
    const bool looks_at_all = Clock::now() - looked_ >= parts_.broker.timing().heartbeat();
    std::unique_lock lock(mutex_);
    const std::set<std::string> changed = std::exchange(changed_, {});
    lock.unlock();
    for (auto& [run, job] : jobs_) {
      if (!job.is_over && (looks_at_all || changed.contains(job.id))) look_at(run, job);
    }
    if (looks_at_all) looked_ = Clock::now();
  }

  void store() override {
    for (; !unwritten_.empty(); unwritten_.erase(unwritten_.begin())) {
      const std::int64_t run = *unwritten_.begin();
      TrialJob& job = jobs_.at(run);
      if (!parts_.folder.empty()) copy(run, job);
      if (!job.is_over) continue;
      if (!parts_.folder.empty()) copied_.insert(run);
      jobs_.erase(run);
    }
    while (!expiring_.empty() && expiring_.front().first <= Clock::now()) {
      remove(expiring_.front().second);
      expiring_.pop_front();
    }
  }

  void release(std::int64_t run) override {
    // A learner with --dir still has its own copy to make.
    const Time due = Clock::now() + parts_.broker.timing().heartbeat();
    if (copied_.contains(run)) expiring_.emplace_back(due, run);
  }

  void close() override {
    while (!copied_.empty()) remove(*copied_.begin());
  }

  Waiting waiting(std::span<const wire::PresenceT> fleet) override {
    Waiting first;
    Waiting for_room;
    std::string working;
    bool any_moves = false;
    for (auto& [run, job] : jobs_) {
      if (job.is_over) continue;
      const bool has_learner =
          std::ranges::count(fleet, job.status.learner, &wire::PresenceT::id) > 0;
      // It ends when a learner next sees it, which is no reason to wait.
      if (job.is_cancelled && !has_learner) end(run, job);
      const bool is_queued = job.status.state == wire::JobState::queued;
      const Placement learners =
          place(learner_requirements(job.settings), wire::Role::learner, fleet);
      const Waiting own = waiting_of_job(job.status, learners.problem, !is_queued && has_learner);
      any_moves |= !is_queued && own.why.empty();
      if (working.empty() && !own.working.empty()) {
        working = fmt::format("trial {}: {}", parts_.study.settings().trial_of(run), own.working);
      }
      Waiting& kept = is_queued && !learners.able.empty() ? for_room : first;
      if (!kept.why.empty() || own.why.empty()) continue;
      kept = {fmt::format("trial {}: {}", parts_.study.settings().trial_of(run), own.why),
              own.blocked};
    }
    // To wait for room behind one's own trials is the way of things.
    if (any_moves) return {.why = first.why, .working = working};
    return first.why.empty() ? for_room : first;
  }

  int room(std::span<const wire::PresenceT> fleet) const override {
    return slots_among(fleet, wire::Role::learner, requirements_);
  }

 private:
  JobSettings settings_of(std::int64_t run) const {
    const StudySettings& study = parts_.study.settings();
    const std::int64_t trial = study.trial_of(run);
    JobSettings settings = job_for(study, parts_.study.point_of(run), run);
    settings.name = fmt::format("{}-{}", shortened(study.name, 60), trial);
    // Otherwise the first trial would take the cores that the next ones reserve.
    settings.train.cpus = std::max(settings.train.cpus, 1);
    return settings;
  }

  void hear(const std::string& id) {
    if (!id.starts_with(trial_id_prefix(parts_.job.id))) return;
    {
      const std::lock_guard lock(mutex_);
      changed_.insert(id);
    }
    parts_.wake();
  }

  void look_at(std::int64_t run, TrialJob& job) {
    // Read before the history, so that none of what led to it is missed.
    const std::optional<JobEntry> entry = read_job(parts_.broker, job.id);
    if (!entry) {
      throw Error(fmt::format(
          "the broker no longer has the trial {}: its store was wiped, or the job was removed",
          job.id));
    }
    const std::string& metric = parts_.study.settings().metric;
    const std::string_view prefix = metric.starts_with(kUpdateMetrics) ? kUpdateMetrics : "";
    while (const auto events = job.events.next()) {
      pass_on(run, events->metrics.get(), prefix, job.updates);
      pass_on(run, events->evaluations.get(),
              metric.starts_with(kEstimateMetrics) ? "" : kEvaluationMetrics, job.evaluations);
    }
    const bool has_shown_all = is_of_evaluations(metric)
                                   ? job.evaluations.with_return >= kTellingEvaluations
                                   : job.updates.with_return >= kTellingUpdates;
    if (has_shown_all && job.settings.env.callbacks.empty()) parts_.study.require_metric();
    job.status = entry->status;
    if (entry->cancel && job.status.state == wire::JobState::queued) {
      job.status.state = wire::JobState::cancelled;
    }
    if (job.status.epoch > 0) unwritten_.insert(run);
    if (has_ended(job.status)) end(run, job);
  }

  void pass_on(std::int64_t run, const wire::MetricRowsT* rows, std::string_view prefix,
               RowsHeard& heard) {
    for (const MetricRow& row : unpack_rows(rows)) {
      if (row.update <= heard.last_update) continue;
      heard.last_update = row.update;
      // No row of an offline job waits for an episode to end.
      heard.with_return += is_offline(jobs_.at(run).settings) ? 1 : 0;
      for (const auto& [name, value] : row.values) {
        // In a job's rows NaN means that there is no value yet, as before the first episode ends.
        if (std::isnan(value)) continue;
        heard.with_return += name == "return_mean" ? 1 : 0;
        parts_.study.on_metric(run, std::string(prefix) + name, row.steps, value);
      }
    }
  }

  void end(std::int64_t run, TrialJob& job) {
    job.is_over = true;
    unwritten_.insert(run);
    parts_.study.on_end(run, end_of_job(job));
  }

  void copy(std::int64_t run, TrialJob& job) {
    if (job.status.epoch == 0) return;
    if (!job.mirror) {
      const auto path = parts_.folder / run_folder_of(parts_.study.settings(), run);
      job.mirror.emplace(parts_.broker, job.id, job.settings,
                         job.folder.emplace(trial_run_folder(path, job.id)));
    }
    job.mirror->catch_up(job.status);
  }

  void remove(std::int64_t run) {
    const std::string id = trial_job_id(parts_.job.id, run);
    // Learners forget a job only if they have seen that.
    mark_job(parts_.broker, id, JobMark::fetched);
    remove_job(parts_.broker, id);
    copied_.erase(run);
  }

  Parts parts_;
  std::optional<Submission> sample_;
  wire::RequirementsT requirements_;
  std::map<std::int64_t, TrialJob> jobs_;
  std::set<std::int64_t> unwritten_;
  /// The runs that have ended, and are both in their folders and in the broker.
  std::set<std::int64_t> copied_;
  std::deque<std::pair<Time, std::int64_t>> expiring_;
  Time looked_ = Clock::now();

  std::mutex mutex_;
  std::set<std::string> changed_;
  Subscription notices_;
};

}  // namespace

std::unique_ptr<TrialPool> job_pool(TrialPool::Parts parts) {
  return std::make_unique<JobPool>(std::move(parts));
}

}  // namespace rollq
