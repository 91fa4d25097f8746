// The learner's own process, which claims jobs and runs each in a child.
#pragma once

#include <map>
#include <set>

#include "learner/housekeeper.h"
#include "learner/study_data.h"
#include "lib/broker/exec_policy.h"
#include "lib/broker/job_store.h"
#include "lib/broker/presence.h"
#include "lib/broker/resources.h"
#include "lib/core/process.h"
#include "lib/core/signals.h"

namespace rollq {

/// A learner is set aside for a job whose process has died this often without a checkpoint in
/// between.
constexpr int kMaxJobCrashes = 5;

/// The learner itself: claims the jobs that fit, by priority and then by age, runs each in a child
/// process, and takes over those whose owner has gone quiet.
class JobHost {
 public:
  /// Fetched jobs, and blobs that have no job, leave the broker after `keep`.
  JobHost(Broker& broker, wire::PresenceT self, const std::string& exec,
          std::filesystem::path folder, Duration keep);

  /// Until a signal asks it to stop. Its jobs then save a checkpoint and go back to the queue.
  void run(SignalWatch& signals);

 private:
  /// What it takes to place and claim a training job or a study.
  struct Outline {
    std::string name;
    int priority = 0;
    wire::RequirementsT requirements;
    /// 0 for as many as there are free cores.
    int threads = 0;
    std::string irreproducible;
  };

  struct Candidate {
    const JobEntry* entry;
    const Outline* outline;
  };

  struct Hosted {
    std::string name;
    std::string kind;
    std::int64_t epoch = 0;
    Reservation reservation;
    Time started;
    std::unique_ptr<ChildProcess> process;
  };

  /// What this learner has seen of a job, on its own clock.
  struct Watched {
    std::uint64_t submission = 0;
    std::uint64_t revision = 0;
    bool fetched = false;
    Time changed;
    std::optional<Outline> outline;
    /// Why its settings cannot be read.
    std::string refusal;
  };

  void look_at_jobs();
  void fail_if_all_set_aside(const JobEntry& entry, const Outline& outline);
  wire::Demand demand_for(const JobEntry& entry, const Outline& outline) const;
  void claim_what_fits(std::vector<Candidate> candidates);
  static Outline outline_of(const wire::JobT& job);
  void reap();
  void note_crash(const std::string& job, const Hosted& hosted, const std::string& ending);
  Watched& watch(const JobEntry& entry);
  bool is_unowned(const JobEntry& entry, const Watched& watched, Time now) const;
  void close_job(const JobEntry& entry, wire::JobState state, const std::string& error);
  void claim(const JobEntry& entry, const Outline& outline);
  void note_conflict(const std::string& job);
  void drop(const std::string& job);
  void stop_jobs(SignalWatch& signals);
  void publish_description();

  Broker& broker_;
  wire::PresenceT self_;
  std::filesystem::path folder_;
  Resources free_;
  BrokerWatch broker_watch_;
  Reminder unreadable_;
  JobIndex index_;
  Duration keep_;
  Housekeeper housekeeper_;
  /// Only once it has been set aside for a job, since it hears every heartbeat of the fleet.
  std::optional<Roster> roster_;
  std::map<std::string, Watched> watched_;
  /// The jobs that it is done with, or that others have removed.
  std::set<std::string> gone_;
  std::uint64_t watched_on_dial_ = 0;
  Time refreshed_;
  Time next_look_;
  /// What is free is being saved for the first job in line, which does not fit yet.
  bool is_full_ = false;
  StudyData study_data_;
  std::map<std::string, Hosted> hosted_;
  Bell bell_;

  std::mutex description_mutex_;
  wire::PresenceT description_;
  ExecPolicy exec_;
  Heartbeat heartbeat_;
  Subscription notices_;
};

}  // namespace rollq
