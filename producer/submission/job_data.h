// An offline job's data, or an online job's train.prefill, on its way to a learner.
#pragma once

#include <filesystem>
#include <functional>

#include "lib/broker/broker.h"
#include "lib/datasets/logged_data.h"
#include "lib/job/checkpoint.h"
#include "producer/submission/submission.h"

namespace rollq {

/// Reads the job's logs and says their notes. They get the spaces of `resumed`, or else of the
/// job's environment if it names one. Throws InputError if the job cannot use them.
JobData checked_data(const JobSettings& settings, const Checkpoint* resumed = nullptr);

/// Does nothing for a job that needs no logs. Throws InputError if `resumed` is of other data.
void add_data(Submission& submission, const JobSettings& settings,
              const Checkpoint* resumed = nullptr);

/// Among the blobs of `owner`, unless the submission has none or names a study's.
void send_data(Broker& broker, const std::string& owner, const Submission& submission);

/// The data that `job.data` names. Jobs that are given the same `cache` folder download it once
/// between them; it may be empty. `on_progress` gets a line that says how far it is. Throws as
/// BlobStore::get does.
JobData fetch_data(Broker& broker, const wire::JobT& job, const std::filesystem::path& cache,
                   const std::function<void(const std::string&)>& on_progress);

}  // namespace rollq
