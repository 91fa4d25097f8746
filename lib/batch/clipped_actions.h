// Continuous actions as their environment took them, which is what a critic must value.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "lib/core/flat_space.h"

namespace rollq {

/// Keeps whole actions of a box, in a policy's units, within their bounds. A Gaussian draws beyond.
inline void clip_actions(const FlatSpace& space, std::span<float> actions) {
  for (std::size_t at = 0; at < actions.size(); ++at) {
    const float low = space.low[at % space.low.size()];
    const float high = space.high[at % space.low.size()];
    actions[at] = std::isfinite(double{high} - low) ? std::clamp(actions[at], -1.0F, 1.0F)
                                                    : std::clamp(actions[at], low, high);
  }
}

}  // namespace rollq
