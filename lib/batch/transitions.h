// A minibatch of n transitions, each from a decision to the observation up to n_step steps later.
#pragma once

#include <vector>

#include "lib/core/columns.h"

namespace rollq {

/// Whoever fills it again keeps its memory.
struct Transitions {
  /// As lib/model/staged.h has them:
  ///   kObservation  the n observations and then their n later ones, stacked and filtered; for
  ///                 images their frames, with kFrames
  ///   kAction       n, as the rows have them
  ///   kMask         2n, for a masked seat; all ones where no choice is known to be legal
  Columns staged;
  /// The discounted sum of the rewards in between, times train.reward_scale.
  std::vector<float> rewards;
  /// What the later observation's value counts for: gamma to the power of those steps, or 0 if the
  /// episode terminated.
  std::vector<float> discounts;
  /// Each one's weight in the loss.
  std::vector<float> weights;

  std::size_t size() const { return rewards.size(); }
};

}  // namespace rollq
