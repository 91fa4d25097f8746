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

/// The distance from one of the `sorted` centres to the farther of its two neighbours.
double neighbour_gap(const std::vector<double>& sorted, double centre) {
  const auto own = std::ranges::lower_bound(sorted, centre);
  return std::max(own == sorted.begin() ? 0 : centre - own[-1],
                  own + 1 == sorted.end() ? 0 : own[1] - centre);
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
    log_weights_.push_back(std::log(each.weight));
    total_weight_ += each.weight;
  }
  for (std::size_t index = 0; index < space.size(); ++index) {
    axes_.push_back(axis_of(index, points));
  }
}

ParzenEstimator::Axis ParzenEstimator::axis_of(std::size_t index,
                                               std::span<const WeightedPoint> points) const {
  const Parameter& parameter = space_[index];
  const bool is_choice = parameter.kind == Parameter::Kind::choice;
  Axis axis{std::vector<double>(points.size(), NAN)};
  // The middle of the range counts as a neighbour, and its ends do not.
  std::vector<double> sorted = {0.5};
  for (std::size_t kernel = 0; kernel < points.size(); ++kernel) {
    const Point& point = *points[kernel].point;
    if (!is_active(space_, point, index)) continue;
    axis.centres[kernel] = is_choice ? point[index] : share_of(parameter, point[index]);
    sorted.push_back(axis.centres[kernel]);
  }
  if (is_choice) return axis;
  std::ranges::sort(sorted);
  // A few points that happen to lie close together prove little.
  const double narrowest = std::max(kNarrowestKernel, std::pow(sorted.size(), -1.5));
  axis.widths.resize(points.size());
  axis.log_areas.resize(points.size());
  for (std::size_t kernel = 0; kernel < points.size(); ++kernel) {
    const double centre = axis.centres[kernel];
    if (std::isnan(centre)) continue;
    const double cell = cell_width(parameter, (*points[kernel].point)[index]);
    axis.widths[kernel] =
        std::max({neighbour_gap(sorted, centre), narrowest, kNarrowestInCells * cell});
    axis.log_areas[kernel] = std::log(bell_area(centre, axis.widths[kernel]));
  }
  return axis;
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
    if (parameter.kind == Parameter::Kind::choice || std::isnan(centre)) {
      const bool strays = std::isnan(centre) || random.uniform() < straying_;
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
  std::vector<double> terms = log_weights_;
  for (std::size_t index = 0; index < space_.size(); ++index) {
    if (!is_active(space_, point, index)) continue;
    const Parameter& parameter = space_[index];
    const Axis& axis = axes_[index];
    if (parameter.kind == Parameter::Kind::choice) {
      const double other = std::log(straying_);
      const double same = std::log(straying_ + (1 - straying_) * choice_count(parameter));
      for (std::size_t kernel = 0; kernel < terms.size(); ++kernel) {
        if (std::isnan(axis.centres[kernel])) continue;
        terms[kernel] += axis.centres[kernel] == point[index] ? same : other;
      }
      continue;
    }
    const double share = share_of(parameter, point[index]);
    for (std::size_t kernel = 0; kernel < terms.size(); ++kernel) {
      if (std::isnan(axis.centres[kernel])) continue;
      const double z = (share - axis.centres[kernel]) / axis.widths[kernel];
      terms[kernel] -= z * z / 2 + axis.log_areas[kernel];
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
