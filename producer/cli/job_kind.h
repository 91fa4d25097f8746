// What the commands that take a JOB do with one kind of job.
#pragma once

#include "producer/cli/client.h"

namespace rollq {

/// A job as `rollq status` lists it.
struct JobSummary {
  Json data;
  std::string name;
  std::string state;
  std::string steps;
  std::string score;
  /// Its error, or why it waits.
  std::string note;
};

class JobKind {
 public:
  virtual ~JobKind() = default;

  virtual std::string name(const JobEntry& entry) const = 0;
  virtual bool has_ended(Client& client, const JobEntry& entry) const = 0;
  virtual JobSummary summary(Client& client, const JobEntry& entry) const = 0;

  /// Only the exit status of `wait` counts.
  virtual Output status(Client& client, const JobEntry& entry) const = 0;
  virtual Output logs(Client& client, const JobEntry& entry, const Options& options) const = 0;
  virtual Output wait(Client& client, const JobEntry& entry) const = 0;
  virtual Output cancel(Client& client, const JobEntry& entry) const = 0;
  virtual Output fetch(Client& client, const JobEntry& entry, const Options& options) const = 0;

  /// With all that the broker holds of it.
  virtual void remove(Broker& broker, const JobEntry& entry) const {
    remove_job(broker, entry.job.id);
  }
};

/// Jobs that a learner hosts, and whose status it keeps.
class TrainJobs : public JobKind {
 public:
  std::string name(const JobEntry& entry) const override;
  bool has_ended(Client& client, const JobEntry& entry) const override;
  JobSummary summary(Client& client, const JobEntry& entry) const override;
  Output status(Client& client, const JobEntry& entry) const override;
  Output logs(Client& client, const JobEntry& entry, const Options& options) const override;
  Output wait(Client& client, const JobEntry& entry) const override;
  Output cancel(Client& client, const JobEntry& entry) const override;
  Output fetch(Client& client, const JobEntry& entry, const Options& options) const override;

 protected:
  static wire::JobStatusT current_status(Client& client, const JobEntry& entry);
};

const JobKind& command_jobs();
const JobKind& study_jobs();

/// A job of an unknown kind is shown as a training job, since a learner's status says what is
/// wrong.
const JobKind& kind_of(const JobEntry& entry);

}  // namespace rollq
