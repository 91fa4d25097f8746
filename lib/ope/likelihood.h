// How well a policy predicts a log's actions.
#pragma once

#include "lib/ope/judged_policy.h"

namespace rollq {

/// The mean logarithm of the probability, or density, that a policy of distributions and without a
/// memory gives the logged actions. Runs on the CPU.
double mean_log_likelihood(const Policy& policy, const Log& log, const std::stop_token& stop = {});

}  // namespace rollq
