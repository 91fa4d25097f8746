// Hands a task's policies to the user's evaluation function.
#pragma once

#include "lib/rollout/sampler.h"

namespace rollq {

/// The function gets each policy that has a seat or fits one; of a pool, the newest version.
Metrics run_evaluation_function(const wire::EvaluationT& request, const SamplingTools& tools);

}  // namespace rollq
