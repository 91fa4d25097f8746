// A density over a search space: a mixture of the prior and one kernel around each of some points.
#pragma once

#include <span>
#include <vector>

#include "lib/study/search_space.h"

namespace rollq {

struct WeightedPoint {
  const Point* point = nullptr;
  double weight = 1;
};

/// A kernel spans all parameters at once, so the density keeps which values go together. In each
/// range it is a normal density over share_of, cut off at the ends. Among choices it prefers its
/// own. A kernel knows nothing of a parameter that is inactive at its point, and is the prior
/// there.
class ParzenEstimator {
 public:
  /// The prior has weight 1. Keeps a reference to `space`.
  ParzenEstimator(const SearchSpace& space, std::span<const WeightedPoint> points);

  Point sample(RandomStream& random) const;

  /// Of the point's active parameters. Relative to the prior, whose density is 1 everywhere.
  double log_density(const Point& point) const;

 private:
  /// The kernels along one parameter.
  struct Axis {
    /// Shares of a range, or indices of choices. NaN where the parameter is inactive.
    std::vector<double> centres;
    /// The kernel widths of a range: each kernel's standard deviation.
    std::vector<double> widths;
    /// The logarithm of what each kernel of a range is divided by, to integrate to 1.
    std::vector<double> log_areas;
  };

  Axis axis_of(std::size_t index, std::span<const WeightedPoint> points) const;

  const SearchSpace& space_;
  std::vector<Axis> axes_;
  std::vector<double> weights_;
  double total_weight_ = 1;
  std::vector<double> log_weights_;
  /// How often a kernel draws among all choices in place of keeping its own.
  double straying_;
};

}  // namespace rollq
