#include "lib/batch/vtrace.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/core/error.h"

namespace rollq {

Vtrace vtrace(std::span<const RowSegment> segments, std::span<const float> rewards,
              std::span<const float> values, std::span<const float> ratios,
              const AdvantageRule& rule) {
  const std::size_t rows = segments.empty() ? 0 : segments.back().end;
  const std::size_t finals =
      segments.size() - std::ranges::count(segments, SegmentEnd::terminated, &RowSegment::ending);
  if (rewards.size() != rows || ratios.size() != rows || values.size() != rows + finals) {
    throw Error(fmt::format("{} rewards, {} ratios and {} values for {} rows and {} after them",
                            rewards.size(), ratios.size(), values.size(), rows, finals));
  }

  const double gamma = rule.gamma;
  Vtrace out{std::vector<float>(rows), std::vector<float>(rows), std::vector<float>(rows)};
  std::size_t next_final = rows;
  for (const auto& [begin, end, ending] : segments) {
    double next_value = ending == SegmentEnd::terminated ? 0 : values[next_final++];
    double next_target = next_value;
    for (std::size_t t = end; t-- > begin;) {
      const double rho = std::min<double>(rule.max_ratio, ratios[t]);
      const double c = rule.lambda * std::min<double>(rule.max_trace, ratios[t]);
      const double delta = rho * (rewards[t] + gamma * next_value - values[t]);
      const double target = values[t] + delta + gamma * c * (next_target - next_value);
      out.targets[t] = static_cast<float>(target);
      out.advantages[t] = static_cast<float>(rewards[t] + gamma * next_target - values[t]);
      out.weights[t] = static_cast<float>(rho);
      next_value = values[t];
      next_target = target;
    }
  }
  return out;
}

}  // namespace rollq
