// The keys of [train] that SAC adds.
#pragma once

#include <optional>

namespace rollq {

struct SacSettings {
  /// The share of the way that the target critics move after each gradient step.
  double tau = 0.005;
  /// The weight of entropy beside the rewards; where it starts, if it is tuned.
  double temperature = 1;
  bool tune_temperature = true;
  /// Empty for minus the number of elements in an action.
  std::optional<double> target_entropy;
};

}  // namespace rollq
