// A setting that changes as training goes on.
#pragma once

#include <cstdint>
#include <vector>

namespace rollq {

/// A function of environment steps, level after its own horizon.
struct Schedule {
  enum class Shape : std::uint8_t { linear, cosine };

  struct Point {
    std::int64_t step = 0;
    double value = 0;
  };

  double start = 0;
  double end = 0;
  /// 0 for a constant.
  std::int64_t steps = 0;
  Shape shape = Shape::linear;
  /// True if `steps` is raised to the job's stop, where that is later.
  bool stretch = false;
  /// If there are any, straight lines join them, and the members above have no meaning.
  std::vector<Point> points;

  static Schedule constant(double value) { return {value, value, 0}; }

  double at(std::int64_t step) const;
};

}  // namespace rollq
