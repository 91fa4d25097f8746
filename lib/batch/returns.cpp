#include "lib/batch/returns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/moments.h"
#include "lib/model/scores.h"

namespace rollq {
namespace {

void require_count(std::string_view what, std::size_t given, std::size_t needed) {
  if (given == needed) return;
  throw Error(fmt::format("{} {} for segments that need {}", given, what, needed));
}

std::size_t rows_in(std::span<const RowSegment> segments) {
  return segments.empty() ? 0 : segments.back().end;
}

Moments moments_of(std::span<const float> values) {
  Moments moments(1);
  moments.add(values);
  return moments;
}

}  // namespace

std::vector<RowSegment> segments_of(const Columns& rows) {
  const auto terminated = rows.get<std::uint8_t>(row::kTerminated);
  const auto truncated = rows.get<std::uint8_t>(row::kTruncated);
  const auto cut = rows.get<std::uint8_t>(row::kCut);
  std::vector<RowSegment> segments;
  for (std::size_t i = 0; i < cut.size(); ++i) {
    if ((terminated[i] | truncated[i] | cut[i]) == 0) continue;
    const SegmentEnd ending =
        cut[i] != 0 ? SegmentEnd::cut
                    : (truncated[i] != 0 ? SegmentEnd::truncated : SegmentEnd::terminated);
    segments.push_back({rows_in(segments), i + 1, ending});
  }
  return segments;
}

std::vector<float> generalized_advantages(std::span<const RowSegment> segments,
                                          std::span<const float> rewards,
                                          std::span<const float> values, double gamma,
                                          double lambda) {
  const auto terminations =
      std::ranges::count(segments, SegmentEnd::terminated, &RowSegment::ending);
  require_count("rewards", rewards.size(), rows_in(segments));
  require_count("values", values.size(), rewards.size() + segments.size() - terminations);

  std::vector<float> advantages(rewards.size());
  std::size_t next_final = rewards.size();
  for (const auto& [begin, end, ending] : segments) {
    double next_value = ending == SegmentEnd::terminated ? 0 : values[next_final++];
    double advantage = 0;
    for (std::size_t t = end; t-- > begin;) {
      advantage = rewards[t] + gamma * next_value - values[t] + gamma * lambda * advantage;
      advantages[t] = static_cast<float>(advantage);
      next_value = values[t];
    }
  }
  return advantages;
}

std::vector<float> discounted_returns(std::span<const RowSegment> segments,
                                      std::span<const float> rewards, double gamma) {
  require_count("rewards", rewards.size(), rows_in(segments));
  std::vector<float> returns(rewards.size());
  for (const RowSegment& segment : segments) {
    double sum = 0;
    for (std::size_t t = segment.end; t-- > segment.begin;) {
      sum = rewards[t] + gamma * sum;
      returns[t] = static_cast<float>(sum);
    }
  }
  return returns;
}

void q_targets(std::span<const float> rewards, std::span<const float> discounts,
               std::span<const float> choosing, std::span<const float> valuing,
               std::span<float> targets) {
  const std::size_t actions = valuing.size() / targets.size();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const std::size_t best = best_action(choosing.subspan(i * actions, actions));
    targets[i] = rewards[i] + discounts[i] * valuing[i * actions + best];
  }
}

void standardize(std::span<float> values) {
  const Moments moments = moments_of(values);
  const double mean = moments.mean(0);
  const double scale = 1 / (std::sqrt(moments.variance(0)) + 1e-8);
  for (float& value : values) value = static_cast<float>((value - mean) * scale);
}

double explained_variance(std::span<const float> errors, std::span<const float> targets) {
  const double whole = moments_of(targets).variance(0);
  if (whole == 0) return std::numeric_limits<double>::quiet_NaN();
  return 1 - moments_of(errors).variance(0) / whole;
}

}  // namespace rollq
