// Fits a job's keys to its algorithm.
#pragma once

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// The name that the last layer to name an algorithm gives, or else the first one's. Throws
/// InputError for an unknown name.
std::string algorithm_named_in(const std::vector<SettingValue>& layers,
                               const std::filesystem::path& folder);

/// The key `algorithm`. It changes nothing, since the algorithm is chosen before keys are bound.
Field algorithm_field(const AlgorithmChoice& algorithm);

/// Adds the keys of the job's algorithm to [train], and then, barred, those that only others have.
void describe_algorithms(SettingKeys& keys, JobSettings& job);

/// `keys`, with those barred that the algorithm does not use.
SettingKeys without_unused(const SettingKeys& keys, const AlgorithmInfo& algorithm);

/// The manual's section for the algorithm of `defaults`. `shared` and `usual` are the keys of every
/// job, bound to these defaults and to the usual ones.
std::string algorithm_manual(JobSettings& defaults, const SettingKeys& shared,
                             const SettingKeys& usual);

}  // namespace rollq
