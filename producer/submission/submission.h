// A job with the checkpoints that it starts from, checked before anything is sent.
#pragma once

#include "lib/broker/job_store.h"
#include "lib/run/run_folder.h"
#include "producer/drivers/collection.h"

namespace rollq {

struct Submission {
  wire::JobT job;
  /// The checkpoint that `job.resume` or `job.init_from` names.
  Bytes checkpoint;
  std::int64_t first_update = 0;
  /// What `job.data` names, unless that is a study's.
  Bytes data;
  /// What `job.scripts` names.
  Bytes scripts;
  /// What `job.env_source` names.
  Bytes env_source;
  /// The segments that `job.resume` names, and their files.
  std::vector<std::pair<wire::BlobRefT, std::filesystem::path>> replay;
};

/// Throws InputError if model.init_from or the data cannot be read, or does not fit.
Submission new_submission(const JobSettings& settings);
Submission submission_without_data(const JobSettings& settings);

/// From the folder's newest checkpoint, or from the start if it has none yet. Throws InputError if
/// that checkpoint does not open or lacks its replay, or a key has changed that may not.
Submission resumed_submission(JobSettings settings, const RunFolder& folder);

/// `settings` are what collection_job gave, and `env_source` is what seal_source did.
Submission collection_submission(const JobSettings& settings, Collection collection,
                                 Bytes env_source);

/// Throws UnavailableError, and is safe to repeat.
void submit(Broker& broker, const Submission& submission);

}  // namespace rollq
