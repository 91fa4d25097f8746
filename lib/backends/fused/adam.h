// Adam (Kingma and Ba 2015) on a flat array of weights.
#pragma once

#include <cstdint>

#include "lib/backends/fused/backpropagation.h"

namespace rollq::fused {

class Adam {
 public:
  /// Goes on from the columns of `state` that Trainer::save names "adam.", or afresh without any.
  Adam(const Layout& layout, const Columns& state);

  void apply(const Backpropagation& gradient, const AdamStep& step, Floats& weights);

  Columns save() const;

 private:
  const Layout* layout_;
  Floats mean_;
  Floats mean_square_;
  std::int64_t steps_ = 0;
};

}  // namespace rollq::fused
