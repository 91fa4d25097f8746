// Short jobs that between them use every algorithm, built-in task and distribution.
#pragma once

#include <string>
#include <vector>

#include "lib/job/job_settings.h"

namespace rollq {

/// Their layers are of odd widths, and too narrow for the tile units.
std::vector<JobSettings> short_jobs();

/// Trains on the fused back end, and returns the hash of all that a checkpoint would hold.
std::string hash_after_training(const JobSettings& job);

}  // namespace rollq
