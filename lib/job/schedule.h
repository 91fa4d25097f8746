// A setting that changes as training goes on.
#pragma once

#include <cstdint>

namespace rollq {

/// A straight line over environment steps, level after its own horizon.
struct Schedule {
  double start = 0;
  double end = 0;
  /// 0 for a constant.
  std::int64_t steps = 0;

  static Schedule constant(double value) { return {value, value, 0}; }

  double at(std::int64_t step) const {
    if (step >= steps) return end;
    return start + (end - start) * static_cast<double>(step) / static_cast<double>(steps);
  }
};

}  // namespace rollq
