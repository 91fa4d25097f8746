#include "lib/study/search_space.h"

#include <algorithm>
#include <cmath>

#include "lib/core/portable_math.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

double on_scale(const Parameter& parameter, double value) {
  return parameter.is_log() ? portable::log(value) : value;
}

std::pair<double, double> ends_on_scale(const Parameter& parameter) {
  const double margin = parameter.is_discrete() ? 0.5 : 0;
  return {on_scale(parameter, parameter.low - margin),
          on_scale(parameter, parameter.high + margin)};
}

constexpr int kNoParent = -1;
/// No study has so many trials, and it fits in an integer.
constexpr double kLargestCount = 1e18;

bool is_under(const Parameter& parameter, int parent, int branch) {
  return parameter.parent == parent && (parent == kNoParent || holds(parameter.branches, branch));
}

bool has_children(const SearchSpace& space, int index) {
  return std::ranges::find(space, index, &Parameter::parent) != space.end();
}

std::int64_t count_under(const SearchSpace& space, int parent, int branch);

/// The values of one parameter, each counted once for each combination of those that it brings.
double count_of(const SearchSpace& space, int index) {
  const Parameter& parameter = space[index];
  if (!has_children(space, index)) return parameter.high - parameter.low + 1;
  double count = 0;
  for (int branch = 0; branch <= parameter.high; ++branch) {
    count += static_cast<double>(count_under(space, index, branch));
  }
  return count;
}

double size_under(const SearchSpace& space, int parent, int branch) {
  double size = 1;
  for (int index = 0; index < std::ssize(space); ++index) {
    if (is_under(space[index], parent, branch)) size *= count_of(space, index);
  }
  return size;
}

std::int64_t count_under(const SearchSpace& space, int parent, int branch) {
  return static_cast<std::int64_t>(std::min(size_under(space, parent, branch), kLargestCount));
}

void place_under(const SearchSpace& space, int parent, int branch, std::int64_t number,
                 Point& point) {
  for (int index = static_cast<int>(space.size()); index-- > 0;) {
    if (!is_under(space[index], parent, branch)) continue;
    const auto count = static_cast<std::int64_t>(std::min(count_of(space, index), kLargestCount));
    std::int64_t own = number % count;
    number /= count;
    if (!has_children(space, index)) {
      point[index] = space[index].low + static_cast<double>(own);
      continue;
    }
    int choice = 0;
    while (own >= count_under(space, index, choice)) own -= count_under(space, index, choice++);
    point[index] = choice;
    place_under(space, index, choice, own, point);
  }
}

}  // namespace

bool is_active(const SearchSpace& space, const Point& point, std::size_t index) {
  const Parameter& parameter = space[index];
  return parameter.parent == kNoParent ||
         (holds(parameter.branches, static_cast<int>(point[parameter.parent])) &&
          is_active(space, point, parameter.parent));
}

Point canonical(const SearchSpace& space, Point point) {
  for (std::size_t index = 0; index < space.size(); ++index) {
    if (!is_active(space, point, index)) point[index] = space[index].low;
  }
  return point;
}

double value_at(const Parameter& parameter, double share) {
  const auto [low, high] = ends_on_scale(parameter);
  double value = std::lerp(low, high, share);
  if (parameter.is_log()) value = portable::exp(value);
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

double grid_size(const SearchSpace& space) { return size_under(space, kNoParent, 0); }

Point grid_point(const SearchSpace& space, std::int64_t number) {
  Point point(space.size());
  place_under(space, kNoParent, 0, number, point);
  return canonical(space, std::move(point));
}

}  // namespace rollq
