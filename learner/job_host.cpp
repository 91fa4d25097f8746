#include "learner/job_host.h"

#include "lib/backends/python/interpreter.h"
#include "lib/broker/placement.h"
#include "lib/broker/queues.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/jobfile/job_file.h"
#include "producer/drivers/requirements.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

constexpr int kLeasesToStop = 6;
constexpr int kTurnsInHeartbeat = 20;
constexpr std::size_t kMaxJobsDescribed = 64;

}  // namespace

JobHost::JobHost(Broker& broker, wire::PresenceT self, const std::string& exec,
                 std::filesystem::path folder, Duration keep)
    : broker_(broker),
      self_(std::move(self)),
      folder_(std::move(folder)),
      free_{self_.millicpus, self_.free_milligpus},
      broker_watch_(broker),
      unreadable_(broker.timing().reminder()),
      index_(broker),
      keep_(keep),
      housekeeper_(broker, keep),
      description_(self_),
      exec_(broker, exec),
      heartbeat_(broker,
                 [this] {
                   const std::lock_guard lock(description_mutex_);
                   return description_;
                 }),
      notices_(broker.control().subscribe(broker.names().job_notice("*"),
                                          [this](const Message&) { bell_.ring(); })) {}

void JobHost::run(SignalWatch& signals) {
  const SignalWatch::Listener listener(signals, [this](int) { bell_.ring(); });
  while (signals.stop_requests() == 0) {
    exec_.update(self_.capabilities);
    next_look_ = Clock::now() + broker_.timing().heartbeat() / 2;
    broker_watch_.attempt([&] { look_at_jobs(); });
    publish_description();
    bell_.wait_for(next_look_ - Clock::now());
  }
  stop_jobs(signals);
}

void JobHost::look_at_jobs() {
  // While the broker was away no owner could renew, so that silence counts against none of them.
  const std::uint64_t dial = broker_.control().dials();
  if (std::exchange(watched_on_dial_, dial) != dial) watched_.clear();
  // Taken first, so that a pause of this process cannot make a live owner look silent.
  const Time now = Clock::now();
  const std::map<std::string, JobEntry>& jobs = index_.refresh();
  if (seconds_since(std::exchange(refreshed_, Clock::now())) >
      seconds(broker_.timing().silence())) {
    // The same goes for a broker that was frozen.
    watched_.clear();
  }
  reap();
  study_data_.tidy(jobs, [&](const std::string& job) { return hosted_.contains(job); });

  std::vector<Candidate> candidates;
  for (const auto& [id, entry] : jobs) {
    if (!entry.submitted) continue;
    Watched& watched = watch(entry);
    // These need no learner, and are marked as fetched only once they have ended.
    if (has_ended(entry.status) || entry.job.kind == capability::kCommand ||
        is_attached(entry.job)) {
      const bool old = now - watched.changed > keep_;
      if (!entry.fetched || !old) continue;
      housekeeper_.remove(entry);
      gone_.insert(id);
    } else if (!entry.damage.empty()) {
      // It may be for a newer learner.
      unreadable_.say(fmt::format("leaving {} alone: {}", id, entry.damage));
    } else if (!is_unowned(entry, watched, now)) {
      continue;
    } else if (entry.cancel) {
      close_job(entry, wire::JobState::cancelled, "");
    } else if (!watched.outline) {
      close_job(entry, wire::JobState::failed, watched.refusal);
    } else if (holds(entry.status.set_aside, self_.id)) {
      fail_if_all_set_aside(entry, *watched.outline);
    } else {
      candidates.push_back({&entry, &*watched.outline});
    }
  }
  claim_what_fits(std::move(candidates));
  for (const std::string& id : std::exchange(gone_, {})) {
    index_.forget(id);
    watched_.erase(id);
  }
}

void JobHost::fail_if_all_set_aside(const JobEntry& entry, const Outline& outline) {
  if (!roster_) roster_.emplace(broker_);
  if (roster_->is_complete() && are_all_set_aside(outline.requirements, wire::Role::learner,
                                                  roster_->members(), entry.status.set_aside)) {
    close_job(entry, wire::JobState::failed, entry.status.set_aside_reason);
  }
}

void JobHost::claim_what_fits(std::vector<Candidate> candidates) {
  is_full_ = false;
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    return std::pair(-candidate.outline->priority, candidate.entry->job.submitted);
  });
  for (const auto& [entry, outline] : candidates) {
    if (!can_run(outline->requirements, self_)) continue;
    // Nothing passes the first in line, or small jobs would starve a large one.
    is_full_ = !hosted_.contains(entry->job.id) && !free_.has_room(demand_for(*entry, *outline));
    if (is_full_) break;
    // A learner with fewer jobs gets there first, so that jobs spread without any agreement.
    const Time turn = watched_.at(entry->job.id).changed +
                      std::ssize(hosted_) * broker_.timing().heartbeat() / kTurnsInHeartbeat;
    if (Clock::now() < turn) {
      next_look_ = std::min(next_look_, turn);
      break;
    }
    claim(*entry, *outline);
  }
}

wire::Demand JobHost::demand_for(const JobEntry& entry, const Outline& outline) const {
  return demand_after(entry.status.crashes, outline.requirements.demand, self_.free_milligpus);
}

JobHost::Outline JobHost::outline_of(const wire::JobT& job) {
  if (job.id.size() > kLongestJobId) {
    throw InputError(fmt::format("a job's id has at most {} characters", kLongestJobId));
  }
  // It takes no room, so it need not stand in line.
  if (is_study(job)) return {settings_of_study(job).name, INT_MAX, study_requirements()};
  if (job.kind != capability::kTrain && job.kind != capability::kCollect) {
    throw InputError(fmt::format("rollq {} has no job of kind '{}'", ROLLQ_VERSION, job.kind));
  }
  const JobSettings settings = parse_stored_job(job.settings, "job");
  return {settings.name, settings.priority, learner_requirements(settings), settings.train.cpus,
          why_irreproducible(settings)};
}

JobHost::Watched& JobHost::watch(const JobEntry& entry) {
  Watched& watched = watched_[entry.job.id];
  const bool is_new = watched.submission != entry.submission;
  if (is_new) watched = {.submission = entry.submission};
  if (is_new || watched.revision != entry.revision || watched.fetched != entry.fetched) {
    watched.revision = entry.revision;
    watched.fetched = entry.fetched;
    watched.changed = Clock::now();
  }
  if (!is_new || has_ended(entry.status)) return watched;
  if (entry.job.kind == capability::kCommand && !entry.fetched) housekeeper_.migrate(entry.job);
  try {
    watched.outline = outline_of(entry.job);
  } catch (const InputError& error) {
    watched.refusal = fmt::format("learner {} refused it: {}", self_.name, error.what());
  }
  return watched;
}

bool JobHost::is_unowned(const JobEntry& entry, const Watched& watched, Time now) const {
  if (entry.status.state == wire::JobState::queued) return true;
  const double lease = std::max(entry.status.lease_seconds, seconds(broker_.timing().lease));
  return seconds(now - watched.changed) > lease;
}

void JobHost::reap() {
  for (auto entry = hosted_.begin(); entry != hosted_.end();) {
    const auto& [job, hosted] = *entry++;
    const std::optional<int> ending = hosted.process->ended();
    if (!ending) continue;
    if (*ending != 0) note_crash(job, hosted, describe_ending(*ending));
    drop(std::string(job));
  }
}

void JobHost::note_crash(const std::string& job, const Hosted& hosted, const std::string& ending) {
  std::optional<JobEntry> entry = read_job(broker_, job);
  if (!entry || entry->status.epoch != hosted.epoch || has_ended(entry->status)) return;
  const std::string what = fmt::format("its process on learner {} {}", self_.name, ending);
  say("{}: {}", job, what);
  if (++entry->status.crashes >= kMaxJobCrashes) {
    entry->status.crashes = 0;
    entry->status.set_aside.push_back(self_.id);
    entry->status.set_aside_reason = fmt::format(
        "given up after {} tries; the last time, {}. See that learner's log, and its "
        "system's log for a lack of memory, of which it has {}",
        kMaxJobCrashes, what, format_bytes(usable_memory()));
  }
  entry->status.state = wire::JobState::queued;
  write_status(broker_, entry->status, entry->revision);
}

void JobHost::close_job(const JobEntry& entry, wire::JobState state, const std::string& error) {
  wire::JobStatusT status = entry.status;
  status.state = state;
  status.error = error;
  status.bad_input = state == wire::JobState::failed && status.set_aside.empty();
  status.waiting.clear();
  status.blocked = false;
  // A new epoch, so that an owner who wakes up finds that it has lost the job.
  ++status.epoch;
  if (is_study(entry.job)) stop_trials(broker_, status.job);
  if (!write_status(broker_, status, entry.revision)) return note_conflict(status.job);
  say("{} has ended as {}", status.job, wire::EnumNameJobState(state));
  clear_epochs(broker_, status.job, status.epoch);
}

/// A study removes its trials as they end, perhaps before this learner has seen them end.
void JobHost::note_conflict(const std::string& job) {
  if (!read_job(broker_, job)) gone_.insert(job);
}

void JobHost::claim(const JobEntry& entry, const Outline& outline) {
  wire::JobStatusT status = entry.status;
  status.name = outline.name;
  status.state = wire::JobState::running;
  ++status.epoch;
  status.learner = self_.id;
  status.learner_name = self_.name;
  status.lease_seconds = seconds(broker_.timing().lease);
  if (status.irreproducible.empty()) status.irreproducible = outline.irreproducible;
  status.weights_hash.clear();
  status.waiting.clear();
  status.blocked = false;
  status.notes.clear();
  if (!write_status(broker_, status, entry.revision)) return note_conflict(status.job);

  drop(status.job);
  const int threads = outline.threads > 0 ? outline.threads : free_.millicpus / kWhole;
  Resources left = free_;
  const Reservation reservation = left.reserve(demand_for(entry, outline)).value_or(Reservation());
  Command command{.arguments = {program_folder() / "learner", "--job", status.job, "--epoch",
                                std::to_string(status.epoch), "--threads", std::to_string(threads),
                                fmt::format("--gpu={}", reservation.gpu), "--kind", entry.job.kind},
                  .input = profile_toml(broker_.profile())};
  if (!folder_.empty()) command.arguments.push_back(fmt::format("--dir={}", folder_.string()));
  if (const std::string& program = python::interpreter().program; !program.empty()) {
    command.arguments.push_back("--python=" + program);
  }
  Hosted hosted{outline.name, entry.job.kind, status.epoch, reservation, Clock::now()};
  try {
    if (const auto cache = study_data_.folder_for(entry.job); !cache.empty()) {
      command.arguments.push_back(fmt::format("--data-cache={}", cache.string()));
    }
    hosted.process = std::make_unique<ChildProcess>(command);
  } catch (const Error& error) {
    return note_crash(status.job, hosted, fmt::format("did not start ({})", error.what()));
  }
  hosted_[status.job] = std::move(hosted);
  free_ = left;
}

void JobHost::drop(const std::string& job) {
  const auto hosted = hosted_.find(job);
  if (hosted == hosted_.end()) return;
  free_.release(hosted->second.reservation);
  hosted_.erase(hosted);
}

void JobHost::stop_jobs(SignalWatch& signals) {
  self_.draining = true;
  publish_description();
  if (hosted_.empty()) return;
  say("stopping: its jobs save a checkpoint first; signal again to stop at once");
  for (const auto& [job, hosted] : hosted_) hosted.process->send(SIGTERM);
  const Time deadline = Clock::now() + kLeasesToStop * broker_.timing().lease;
  while (!hosted_.empty() && signals.stop_requests() == 1 && Clock::now() < deadline) {
    bell_.wait_for(broker_.timing().heartbeat());
    std::erase_if(hosted_, [](const auto& entry) { return entry.second.process->ended(); });
  }
}

void JobHost::publish_description() {
  wire::PresenceT description = self_;
  description.problem = broker_watch_.problem();
  description.free_millicpus = is_full_ ? 0 : free_.millicpus;
  description.free_milligpus = free_.milligpus;
  for (const auto& [job, hosted] : hosted_) {
    if (description.activities.size() == kMaxJobsDescribed) break;
    wire::ActivityT activity;
    activity.job = job;
    activity.job_name = shortened(hosted.name, 100);
    activity.kind = hosted.kind;
    activity.phase = "running";
    activity.seconds = seconds_since(hosted.started);
    const auto watched = watched_.find(job);
    if (watched != watched_.end()) activity.still_seconds = seconds_since(watched->second.changed);
    description.activities.push_back(boxed(std::move(activity)));
  }
  const std::lock_guard lock(description_mutex_);
  description_ = std::move(description);
}

}  // namespace rollq
