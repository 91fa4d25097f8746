#include "lib/batch/advantages.h"

#include <algorithm>

#include "lib/batch/vtrace.h"
#include "lib/core/portable_math.h"
#include "lib/core/statistics.h"

namespace rollq {

BatchPredictions predict_batch(Trainer& trainer, const AdvantageTargets& targets, bool critic) {
  const std::size_t count = targets.rewards.size();
  const std::size_t finals =
      targets.segments.size() -
      std::ranges::count(targets.segments, SegmentEnd::terminated, &RowSegment::ending);
  BatchPredictions predictions{std::vector<float>(targets.stale ? count : 0),
                               std::vector<float>(critic ? count + finals : 0)};
  trainer.forward({predictions.log_probs, predictions.values});
  return predictions;
}

Advantages advantages_of(const AdvantageTargets& targets, const BatchPredictions& predictions) {
  const auto& [rule, segments, rewards, behaviour, stale, recomputes] = targets;
  const std::span<const float> values = predictions.values;
  const std::span<const float> proximal = stale ? predictions.log_probs : behaviour;
  auto [weights, kl] = importance(proximal, behaviour);
  Advantages out{.metrics = {.lag_kl = kl}};
  std::vector<float> advantages;
  std::vector<float> value_targets(values.empty() ? 0 : rewards.size());
  if (rule.kind == AdvantageRule::Kind::returns) {
    advantages = discounted_returns(segments, rewards, rule.gamma);
  } else if (rule.kind == AdvantageRule::Kind::generalized) {
    advantages = generalized_advantages(segments, rewards, values, rule.gamma, rule.lambda);
    std::ranges::transform(advantages, values, value_targets.begin(), std::plus());
    out.metrics.explained_variance = explained_variance(advantages, value_targets);
  } else {
    Vtrace trace = vtrace(segments, rewards, values, weights, rule);
    std::vector<float> errors(rewards.size());
    std::ranges::transform(trace.targets, values, errors.begin(), std::minus());
    out.metrics.explained_variance = explained_variance(errors, trace.targets);
    advantages = std::move(trace.advantages);
    value_targets = std::move(trace.targets);
    weights = std::move(trace.weights);
  }
  out.metrics.ratio_mean = mean_of(weights);
  out.terms.set(staged::kAdvantage, Column::of(advantages));
  if (!values.empty()) out.terms.set(staged::kValueTarget, Column::of(value_targets));
  if (recomputes) return out;
  if (!values.empty())
    out.terms.set(staged::kProximalValue, Column::of(values.first(rewards.size())));
  out.terms.set(staged::kProximalLogProb, Column::of(proximal));
  out.terms.set(staged::kWeight, Column::of(weights));
  return out;
}

void stage_standardized(Trainer& trainer, const Columns& terms) {
  Column advantages = terms.at(staged::kAdvantage);
  standardize(advantages.as<float>());
  trainer.stage(terms);
}

Importance importance(std::span<const float> proximal_log_probs,
                      std::span<const float> behaviour_log_probs) {
  const float limit = portable::log(kMaxImportanceWeight);
  Importance result{std::vector<float>(proximal_log_probs.size())};
  for (std::size_t i = 0; i < result.weights.size(); ++i) {
    const float log_weight = std::min(proximal_log_probs[i] - behaviour_log_probs[i], limit);
    result.weights[i] = portable::exp(log_weight);
    result.kl += result.weights[i] - 1 - log_weight;
  }
  result.kl /= static_cast<double>(result.weights.size());
  return result;
}

}  // namespace rollq
