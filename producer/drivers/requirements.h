// What a training job asks of the machines that run it.
#pragma once

#include "lib/job/job_settings.h"
#include "schema/common_generated.h"

namespace rollq {

wire::RequirementsT learner_requirements(const JobSettings& settings);

/// `kind` is capability::kRollout or capability::kEvaluation.
wire::RequirementsT worker_requirements(const JobSettings& settings, const char* kind);

/// Why the job may not give the same weights twice; empty if it does.
std::string why_irreproducible(const JobSettings& settings, bool stops_by_time = false);

}  // namespace rollq
