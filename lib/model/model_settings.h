// The [model] table of a job file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/model/model_spec.h"

namespace rollq {

enum class FilterKind : std::uint8_t { none, mean_std };

struct ModelSettings {
  std::vector<int> hidden{64, 64};
  Activation activation = Activation::tanh;
  FilterKind observation_filter = FilterKind::none;
  /// Where a Gaussian head starts.
  double log_std = 0;
  /// A run folder or checkpoint file, as an absolute path; empty for none.
  std::string init_from;
};

}  // namespace rollq
