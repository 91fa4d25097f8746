#include "lib/job/schedule.h"

#include <algorithm>
#include <numbers>

#include "lib/core/portable_math.h"

namespace rollq {
namespace {

double on_line(const Schedule::Point& from, const Schedule::Point& to, std::int64_t step) {
  return from.value + (to.value - from.value) * static_cast<double>(step - from.step) /
                          static_cast<double>(to.step - from.step);
}

}  // namespace

double Schedule::at(std::int64_t step) const {
  if (!points.empty()) {
    const auto next = std::ranges::upper_bound(points, step, {}, &Point::step);
    if (next == points.end()) return points.back().value;
    return next == points.begin() ? next->value : on_line(*(next - 1), *next, step);
  }
  if (step >= steps) return end;
  if (shape == Shape::linear) return on_line({0, start}, {steps, end}, step);
  const double angle = std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps);
  return end + (start - end) * (1 + portable::cos(angle)) / 2;
}

}  // namespace rollq
