// Makes the learner of soft actor-critic.
#pragma once

#include "lib/algorithms/algorithm.h"
#include "lib/algorithms/sac/sac_settings.h"

namespace rollq {

std::unique_ptr<Algorithm> make_sac(const JobSettings& job, const Seat& seat,
                                    const BackendChoice& backend, const SacSettings& own);

}  // namespace rollq
