// Keeps a run folder up to date with its job in the broker.
#pragma once

#include <deque>
#include <set>

#include "lib/broker/job_events.h"
#include "lib/run/replay_folder.h"
#include "lib/run/run_folder.h"
#include "schema/job_status_generated.h"

namespace rollq {

/// Copies a job's history and checkpoints from the broker into a run folder.
class RunMirror {
 public:
  using OnLogLine = std::function<void(const std::string&)>;

  /// If `folder` was last written by this same job, what it already has is not repeated.
  RunMirror(Broker& broker, std::string job, const JobSettings& settings, RunFolder& folder,
            OnLogLine on_log_line = {});

  /// Copies all that `status` stands on, and the result if the job has ended. Throws
  /// UnavailableError, after which it can be called again, or Error if the folder cannot be
  /// written.
  void catch_up(const wire::JobStatusT& status);

  /// Passes new log lines on, and leaves the writing to the next catch_up.
  void listen();

 private:
  bool read_next();
  void copy(const wire::JobEventsT& events);
  std::optional<Bytes> download(const wire::CheckpointRefT& checkpoint, bool is_final);
  std::optional<Bytes> download(const wire::BlobRefT& blob, std::int64_t update, bool is_final);
  void copy_checkpoint(const wire::CheckpointRefT& checkpoint, bool is_final);

  Broker& broker_;
  std::string job_;
  JobSettings settings_;
  RunFolder& folder_;
  ReplayFolder replay_;
  OnLogLine on_log_line_;
  EventReader events_;
  std::deque<wire::JobEventsT> unwritten_;
  std::int64_t epoch_ = 0;
  /// The log of an earlier visit to the same job.
  std::string earlier_log_;
  std::set<std::string> copied_;
};

}  // namespace rollq
