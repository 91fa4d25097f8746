#include "lib/study/search_space.h"

#include <algorithm>
#include <cmath>

namespace rollq {
namespace {

double on_scale(const Parameter& parameter, double value) {
  return parameter.is_log() ? std::log(value) : value;
}

std::pair<double, double> ends_on_scale(const Parameter& parameter) {
  const double margin = parameter.is_discrete() ? 0.5 : 0;
  return {on_scale(parameter, parameter.low - margin),
          on_scale(parameter, parameter.high + margin)};
}

}  // namespace

double value_at(const Parameter& parameter, double share) {
  const auto [low, high] = ends_on_scale(parameter);
  double value = std::lerp(low, high, share);
  if (parameter.is_log()) value = std::exp(value);
  if (parameter.is_discrete()) value = std::floor(value + 0.5);
  return std::clamp(value, parameter.low, parameter.high);
}

double share_of(const Parameter& parameter, double value) {
  const auto [low, high] = ends_on_scale(parameter);
  if (low == high) return 0.5;
  return std::clamp((on_scale(parameter, value) - low) / (high - low), 0.0, 1.0);
}

Point random_point(const SearchSpace& space, RandomStream& random) {
  Point point;
  point.reserve(space.size());
  for (const Parameter& parameter : space) point.push_back(value_at(parameter, random.uniform()));
  return point;
}

double grid_size(const SearchSpace& space) {
  double size = 1;
  for (const Parameter& parameter : space) size *= parameter.high - parameter.low + 1;
  return size;
}

}  // namespace rollq
