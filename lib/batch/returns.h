// Returns and advantages over rows in segments (lib/batch/rows.h). Pure functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/batch/recorder.h"
#include "lib/core/columns.h"

namespace rollq {

/// The segments of rows that passed check_rows, in their order.
std::vector<RowSegment> segments_of(const Columns& rows);

/// Generalised advantage estimation (Schulman et al. 2016, equation 16). `values` has one for each
/// reward, then one for each segment that did not terminate: that of its final observation.
std::vector<float> generalized_advantages(std::span<const RowSegment> segments,
                                          std::span<const float> rewards,
                                          std::span<const float> values, double gamma,
                                          double lambda);

/// For each row, the discounted sum of rewards from it to the end of its segment.
std::vector<float> discounted_returns(std::span<const RowSegment> segments,
                                      std::span<const float> rewards, double gamma);

/// rewards + discounts * the value in `valuing` of the best action in `choosing`. Both are scores
/// of the later observations: the target network's twice (Mnih et al. 2015), or for double
/// Q-learning those of the network in training to choose (van Hasselt et al. 2016).
void q_targets(std::span<const float> rewards, std::span<const float> discounts,
               std::span<const float> choosing, std::span<const float> valuing,
               std::span<float> targets);

/// Shifts and scales to mean 0 and standard deviation 1. Equal values become zeros.
void standardize(std::span<float> values);

/// 1 - Var(errors) / Var(targets); NaN if the targets are all equal.
double explained_variance(std::span<const float> errors, std::span<const float> targets);

}  // namespace rollq
