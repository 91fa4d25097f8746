// V-trace (Espeholt et al. 2018, section 4.1): values of the present policy from rows that another
// sampled. A pure function.
#pragma once

#include "lib/batch/returns.h"
#include "lib/model/targets.h"

namespace rollq {

/// Each member has one number for each row.
struct Vtrace {
  /// v_t, the critic's target.
  std::vector<float> targets;
  /// r_t + gamma v_(t+1) - V_t
  std::vector<float> advantages;
  /// ρ_t, by which the policy's gradient weighs that advantage.
  std::vector<float> weights;
};

/// `ratios` are each action's present probability over that with which it was taken. `values` has
/// one for each reward, then one for each segment that did not terminate: that of its final
/// observation.
Vtrace vtrace(std::span<const RowSegment> segments, std::span<const float> rewards,
              std::span<const float> values, std::span<const float> ratios,
              const AdvantageRule& rule);

}  // namespace rollq
