// The keys of [train] that SAC adds.
#pragma once

#include <optional>

#include "lib/batch/replay_settings.h"

namespace rollq {

struct SacSettings {
  /// The share of the way that the target critics move after each gradient step.
  double tau = 0.005;
  /// The weight of entropy beside the rewards; where it starts, if it is tuned.
  double temperature = 1;
  bool tune_temperature = true;
  /// Empty for minus the number of elements in an action.
  std::optional<double> target_entropy;
  ReplaySettings replay{.rows = 1'000'000, .ratio = 1, .minibatch = 256, .n_step = 1};
};

}  // namespace rollq
