// Where a study's runs take place: as commands on workers, or as training jobs on learners.
#pragma once

#include <filesystem>

#include "lib/command/dispatcher.h"
#include "lib/run/run_folder.h"
#include "lib/study/study.h"
#include "schema/job_generated.h"

namespace rollq {

/// One thread uses it. Calls throw UnavailableError, and can be repeated.
class TrialPool {
 public:
  struct Parts {
    Broker& broker;
    Study& study;
    const wire::JobT& job;
    /// The study's folder; empty on a learner, whose trials stay in the broker until a fetch.
    std::filesystem::path folder;
    /// From another thread: there is something to poll.
    std::function<void()> wake;
    std::function<void(const std::string&)> log;
  };

  virtual ~TrialPool() = default;

  /// A run that an earlier driver of the same job launched is followed again from its start.
  virtual void launch(std::int64_t run) = 0;
  /// Does nothing to one that has ended.
  virtual void stop(std::int64_t run) = 0;

  /// Tells the study what its runs have reported.
  virtual void poll() = 0;

  /// The disk work for runs that have ended, which the next launch does not wait for.
  virtual void store() = 0;

  /// The journal has the end of its trial, so the broker need not keep it.
  virtual void release(std::int64_t /*run*/) {}
  /// No run is left.
  virtual void close() {}

  virtual Waiting waiting(std::span<const wire::PresenceT> fleet) = 0;

  /// How many runs at once `fleet` has room for.
  virtual int room(std::span<const wire::PresenceT> fleet) const = 0;
};

std::unique_ptr<TrialPool> command_pool(TrialPool::Parts parts);
std::unique_ptr<TrialPool> job_pool(TrialPool::Parts parts);

int slots_among(std::span<const wire::PresenceT> fleet, wire::Role role,
                const wire::RequirementsT& requirements,
                std::span<const std::string> set_aside = {});

/// The run folder at `path` if it is that job's; otherwise a new one in place of what is there.
RunFolder trial_run_folder(const std::filesystem::path& path, const std::string& job);

}  // namespace rollq
