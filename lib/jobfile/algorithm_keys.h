// Fits a job's keys to its algorithm.
#pragma once

#include "lib/jobfile/algorithm_rules.h"

namespace rollq {

/// The one that the last layer to name one names. Throws InputError for an unknown name.
AlgorithmKind algorithm_named_in(const std::vector<SettingValue>& layers);

/// Adds the keys of the job's algorithm to [train], and then, barred, those that only others have.
void describe_algorithms(SettingKeys& keys, JobSettings& job);

/// `keys`, with those barred that the algorithm does not use.
SettingKeys without_unused(const SettingKeys& keys, const AlgorithmRules& rules);

/// The manual's section for the algorithm of `defaults`. `shared` and `usual` are the keys of every
/// job, bound to these defaults and to the usual ones.
std::string algorithm_manual(JobSettings& defaults, const SettingKeys& shared,
                             const SettingKeys& usual);

}  // namespace rollq
