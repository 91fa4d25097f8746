// The records of jobs, on the broker's disk. Each call throws UnavailableError if it is away.
#pragma once

#include <map>
#include <optional>

#include "lib/broker/broker.h"
#include "schema/job_generated.h"
#include "schema/job_status_generated.h"

namespace rollq {

/// The broker takes no new job while it holds this many records, of which a job has up to four.
constexpr std::int64_t kMaxJobRecords = 40'000;

/// So that the names of its queues are words too.
constexpr std::size_t kLongestJobId = 36;

/// What anyone may say of a job that its learner owns.
enum class JobMark : std::uint8_t { cancel, fetched };

struct JobEntry {
  wire::JobT job;
  /// `queued` until a learner writes one.
  wire::JobStatusT status;
  /// The revision of the status; 0 while there is none.
  std::uint64_t revision = 0;
  bool submitted = false;
  /// Tells apart jobs that had the same id.
  std::uint64_t submission = 0;
  bool cancel = false;
  bool fetched = false;
  /// What is wrong with a record that cannot be read.
  std::string damage;
};

bool has_ended(const wire::JobStatusT& status);

std::string new_job_id();

std::string spec_subject(const Broker& broker, std::string_view id);

/// Stores jobs, with as few round trips for each as will do. One thread uses it at a time.
class JobSubmitter {
 public:
  explicit JobSubmitter(Broker& broker) : broker_(broker) {}

  /// Put the blobs that it names first. After UnavailableError, repeat both.
  void submit(const wire::JobT& job, bool has_blobs = true);

 private:
  void take_room();

  Broker& broker_;
  /// How many more it may store, until `room_until_`, without asking how full the broker is.
  std::int64_t room_ = 0;
  Time room_until_;
};

inline void submit_job(Broker& broker, const wire::JobT& job) { JobSubmitter(broker).submit(job); }

/// Empty if the broker has no such job.
std::optional<JobEntry> read_job(Broker& broker, const std::string& id);

/// The new revision, or empty if the status is no longer at `revision`.
std::optional<std::uint64_t> write_status(Broker& broker, const wire::JobStatusT& status,
                                          std::uint64_t revision);

void mark_job(Broker& broker, const std::string& id, JobMark mark);

/// With its history, its blobs and its commands' reports.
void remove_job(Broker& broker, const std::string& id);

/// The history, reports and other records under an id whose job is gone.
void remove_traces(Broker& broker, const std::string& id);

/// Every job, kept up to date by reading only what is new. One thread uses it at a time.
class JobIndex {
 public:
  explicit JobIndex(Broker& broker) : broker_(broker) {}

  /// Jobs that others have removed stay until `forget`.
  const std::map<std::string, JobEntry>& refresh();
  void forget(const std::string& id) { entries_.erase(id); }
  /// Finds out which those are. While there are none it costs one small request.
  void forget_removed();

 private:
  Broker& broker_;
  std::map<std::string, JobEntry> entries_;
  std::uint64_t after_ = 0;
  std::uint64_t dial_ = 0;
  std::string created_;
  Time checked_;
};

}  // namespace rollq
