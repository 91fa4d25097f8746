// The [estimate] table of a job file.
#pragma once

#include <cstdint>
#include <vector>

namespace rollq {

enum class Estimator : std::uint8_t { dr, dm, pdis, wis };

struct EstimateSettings {
  /// The layers of fitted Q evaluation's network.
  std::vector<int> hidden{64};
  /// Its first learning rate, and the rounds after which it gives up on settling.
  double lr = 0.01;
  int max_rounds = 2000;
  /// The share of the judged policy's actions that are drawn uniformly at random from the legal
  /// ones.
  double epsilon = 0;
  int resamples = 1000;
  Estimator best_by = Estimator::dr;
};

}  // namespace rollq
