// The jobs of population-based training. One generation of a member is the study's job, resumed
// from a checkpoint and stopped early.
#pragma once

#include "lib/study/population.h"

namespace rollq {

/// Throws InputError if `job`, which is one member's, cannot be run in generations.
void check_member_job(const StudySettings& study, const JobSettings& job);

/// A line for each parameter that no copy changes.
std::vector<std::string> unchanging_parameters(const SearchSpace& space);

/// The update that ends that generation, unless the job's own stop comes first.
std::int64_t end_of_generation(const StudySettings& study, std::int64_t generation);

/// A job file that goes through the parameters of `lineage` in one run, and so to the same weights.
std::string schedule_file_for(const StudySettings& study, std::span<const Ancestor> lineage);

}  // namespace rollq
