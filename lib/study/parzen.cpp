#include "lib/study/parzen.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rollq {
namespace {

/// As a share of the range.
constexpr double kNarrowestKernel = 0.02;
/// In cells of a whole number, so that a kernel reaches the numbers beside its own.
constexpr double kNarrowestInCells = 0.7;
constexpr double kMinStraying = 0.3;

double choice_count(const Parameter& parameter) { return parameter.high + 1; }

/// The integral of exp(-z^2 / 2) over [0, 1], where z = (share - centre) / width.
double bell_area(double centre, double width) {
  const double scale = width * std::numbers::sqrt2;
  return scale / (2 * std::numbers::inv_sqrtpi) *
         (std::erf((1 - centre) / scale) + std::erf(centre / scale));
}

/// For each centre, the distance to the farther of its two neighbours. The middle of the range
/// counts as a neighbour, and its ends do not.
std::vector<double> neighbour_gaps(const std::vector<double>& centres) {
  std::vector<double> sorted = centres;
  sorted.push_back(0.5);
  std::ranges::sort(sorted);
  std::vector<double> gaps;
  gaps.reserve(centres.size());
  for (const double centre : centres) {
    const auto own = std::ranges::lower_bound(sorted, centre);
    gaps.push_back(std::max(own == sorted.begin() ? 0 : centre - own[-1],
                            own + 1 == sorted.end() ? 0 : own[1] - centre));
  }
  return gaps;
}

/// The share of the range that a whole number owns.
double cell_width(const Parameter& parameter, double value) {
  if (!parameter.is_discrete()) return 0;
  return share_of(parameter, value + 0.5) - share_of(parameter, value - 0.5);
}

}  // namespace

ParzenEstimator::ParzenEstimator(const SearchSpace& space, std::span<const WeightedPoint> points)
    : space_(space), straying_(std::clamp(3 / (1.0 + points.size()), kMinStraying, 1.0)) {
  for (const WeightedPoint& each : points) {
    weights_.push_back(each.weight);
    log_scales_.push_back(std::log(each.weight));
    total_weight_ += each.weight;
  }
  for (const Parameter& parameter : space) {
    if (parameter.kind == Parameter::Kind::choice) {
      add_choice(points);
    } else {
      add_range(parameter, points);
    }
  }
}

void ParzenEstimator::add_choice(std::span<const WeightedPoint> points) {
  const std::size_t index = axes_.size();
  Axis& axis = axes_.emplace_back();
  for (const WeightedPoint& each : points) axis.centres.push_back((*each.point)[index]);
}

void ParzenEstimator::add_range(const Parameter& parameter, std::span<const WeightedPoint> points) {
  const std::size_t index = axes_.size();
  Axis& axis = axes_.emplace_back();
  for (const WeightedPoint& each : points) {
    axis.centres.push_back(share_of(parameter, (*each.point)[index]));
  }
  axis.widths = neighbour_gaps(axis.centres);
  // A few points that happen to lie close together prove little.
  const double narrowest = std::max(kNarrowestKernel, std::pow(1.0 + points.size(), -1.5));
  for (std::size_t kernel = 0; kernel < points.size(); ++kernel) {
    const double cell = cell_width(parameter, (*points[kernel].point)[index]);
    double& width = axis.widths[kernel];
    width = std::max({width, narrowest, kNarrowestInCells * cell});
    log_scales_[kernel] -= std::log(bell_area(axis.centres[kernel], width));
  }
}

Point ParzenEstimator::sample(RandomStream& random) const {
  double left = random.uniform(0, total_weight_);
  std::size_t kernel = 0;
  while (kernel < weights_.size() && (left -= weights_[kernel]) > 0) ++kernel;
  if (kernel == weights_.size()) return random_point(space_, random);

  Point point;
  for (std::size_t index = 0; index < space_.size(); ++index) {
    const Parameter& parameter = space_[index];
    const double centre = axes_[index].centres[kernel];
    if (parameter.kind == Parameter::Kind::choice) {
      const bool strays = random.uniform() < straying_;
      point.push_back(strays ? value_at(parameter, random.uniform()) : centre);
      continue;
    }
    // No width is over 1, so at least a third of the draws fall in the range.
    double share = -1;
    while (share < 0 || share > 1) share = centre + axes_[index].widths[kernel] * random.normal();
    point.push_back(value_at(parameter, share));
  }
  return point;
}

double ParzenEstimator::log_density(const Point& point) const {
  std::vector<double> terms = log_scales_;
  for (std::size_t index = 0; index < space_.size(); ++index) {
    const Parameter& parameter = space_[index];
    const Axis& axis = axes_[index];
    if (parameter.kind == Parameter::Kind::choice) {
      const double other = std::log(straying_);
      const double same = std::log(straying_ + (1 - straying_) * choice_count(parameter));
      for (std::size_t kernel = 0; kernel < terms.size(); ++kernel) {
        terms[kernel] += axis.centres[kernel] == point[index] ? same : other;
      }
      continue;
    }
    const double share = share_of(parameter, point[index]);
    for (std::size_t kernel = 0; kernel < terms.size(); ++kernel) {
      const double z = (share - axis.centres[kernel]) / axis.widths[kernel];
      terms[kernel] -= z * z / 2;
    }
  }
  // The prior's.
  terms.push_back(0);
  const double largest = std::ranges::max(terms);
  double sum = 0;
  for (const double term : terms) sum += std::exp(term - largest);
  return largest + std::log(sum / total_weight_);
}

}  // namespace rollq
