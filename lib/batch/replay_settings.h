// The keys of [train] of the algorithms that learn from replay.
#pragma once

#include <cstdint>

#include "lib/job/schedule.h"

namespace rollq {

struct ReplaySettings {
  /// The newest rows that are kept.
  std::int64_t rows = 100'000;
  /// Fewer rows are kept if they would take more than this.
  double megabytes = 4000;
  /// Rows before the first gradient step.
  std::int64_t learning_starts = 1000;
  /// Gradient steps for each row after those.
  double ratio = 0.25;
  int minibatch = 128;
  int n_step = 3;
  /// The α and β of Schaul et al. 2016. With α = 0 sampling is uniform.
  double priority_exponent = 0;
  Schedule priority_correction = Schedule::constant(0.4);
};

}  // namespace rollq
