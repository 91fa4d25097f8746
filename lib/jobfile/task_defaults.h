// Defaults that follow from an environment's spaces: AlgorithmInfo::task_defaults.
//
// A key that has one, and that the job does not state, is open until the spaces are known: at once
// for a built-in environment, and for any other once a worker has described it. A stored job leaves
// its open keys out. A checkpoint has none.
#pragma once

#include "lib/core/settings.h"
#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// True if its environment is built in, so that its spaces are known as the job is read.
inline bool has_builtin_spaces(const JobSettings& job) {
  return !job.env.id.empty() && !is_hosted(job.env);
}

/// Once `keys` have read the job: the keys that its spaces are to decide.
std::vector<std::string> open_keys_of(const JobSettings& job, const SettingKeys& keys);

/// Gives the open keys the defaults for `spec`. `start` is what read_init_from gave, or null.
/// Returns each default that the spaces chose, as KEY = VALUE.
std::vector<std::string> fit_to_spaces(JobSettings& job, const EnvSpec& spec,
                                       const Checkpoint* start = nullptr);

/// Gives the open keys the values that the run of this checkpoint has.
void fit_to_run(JobSettings& job, const Checkpoint& checkpoint);

/// The manual's lines on an algorithm's defaults for each kind of task.
std::string task_defaults_manual(const AlgorithmInfo& algorithm);

}  // namespace rollq
