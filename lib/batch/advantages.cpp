#include "lib/batch/advantages.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/batch/vtrace.h"

namespace rollq {

Advantages advantages_of(const AdvantageRule& rule, std::span<const RowSegment> segments,
                         std::span<const float> rewards, std::span<const float> behaviour_log_probs,
                         const Forecast& forecast) {
  const auto& [log_probs, values] = forecast;
  Importance ratios =
      importance(log_probs.empty() ? behaviour_log_probs : log_probs, behaviour_log_probs);
  Advantages out{.weights = std::move(ratios.weights), .lag_kl = ratios.kl};
  if (rule.kind == AdvantageRule::Kind::returns) {
    out.advantages = discounted_returns(segments, rewards, rule.gamma);
  } else if (rule.kind == AdvantageRule::Kind::generalized) {
    out.advantages = generalized_advantages(segments, rewards, values, rule.gamma, rule.lambda);
    out.value_targets.resize(rewards.size());
    std::ranges::transform(out.advantages, values, out.value_targets.begin(), std::plus());
    out.explained_variance = explained_variance(out.advantages, out.value_targets);
  } else {
    Vtrace trace = vtrace(segments, rewards, values, out.weights, rule);
    std::vector<float> errors(rewards.size());
    std::ranges::transform(trace.targets, values, errors.begin(), std::minus());
    out.explained_variance = explained_variance(errors, trace.targets);
    out.advantages = std::move(trace.advantages);
    out.value_targets = std::move(trace.targets);
    out.weights = std::move(trace.weights);
  }
  return out;
}

std::vector<std::int64_t> next_rows_in(std::span<const RowSegment> segments) {
  std::vector<std::int64_t> next(segments.empty() ? 0 : segments.back().end);
  std::iota(next.begin(), next.end(), 1);
  std::int64_t next_final = std::ssize(next);
  for (const RowSegment& segment : segments) {
    next[segment.end - 1] =
        segment.ending == SegmentEnd::terminated ? Outcomes::kNothingFollows : next_final++;
  }
  return next;
}

Importance importance(std::span<const float> proximal_log_probs,
                      std::span<const float> behaviour_log_probs) {
  const float limit = std::log(kMaxImportanceWeight);
  Importance result{std::vector<float>(proximal_log_probs.size())};
  for (std::size_t i = 0; i < result.weights.size(); ++i) {
    const float log_weight = std::min(proximal_log_probs[i] - behaviour_log_probs[i], limit);
    result.weights[i] = std::exp(log_weight);
    result.kl += result.weights[i] - 1 - log_weight;
  }
  result.kl /= static_cast<double>(result.weights.size());
  return result;
}

}  // namespace rollq
