#include "lib/rollout/gradient_report.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numeric>

#include "lib/batch/observations.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/moments.h"
#include "lib/model/finite.h"

namespace rollq {
namespace {

Moments no_observations(const ModelSpec& model) {
  return Moments(model.input().bytes ? 0 : model.input().size);
}

/// Returns how many rows or sequences there are.
std::size_t stage_own_rows(const Columns& rows, std::span<const RowSegment> segments,
                           const Policy& policy, Trainer& trainer, Moments& seen) {
  const ModelSpec& model = policy.model;
  const std::size_t count = segments.back().end;
  Columns decisions = staged_decisions(model, rows, segments);
  if (!model.input().bytes) {
    Column observations = decisions.at(staged::kObservation);
    const std::span<float> numbers = observations.as<float>();
    seen.add(numbers.first(count * model.input().size));
    policy.filter.apply(numbers, numbers);
  }
  decisions.set(staged::kProximalLogProb, rows.at(row::kLogProb));
  decisions.set(staged::kWeight, Column::of(std::vector(count, 1.0F)));
  trainer.stage(decisions);
  return model.memory == Memory::none ? count : decisions.at(staged::kSequence).rows();
}

/// What is not finite, or empty if all is.
std::string non_finite_part(const Columns& sent) {
  for (const std::string_view name : {report::kValueLoss, report::kPolicyLoss, report::kEntropy}) {
    if (!std::isfinite(sent.get<double>(name, {1}).front())) return std::string(name);
  }
  for (const auto& [name, column] : sent.under(report::kGradient)) {
    if (!all_finite(column.as<float>())) return "gradient of " + name;
  }
  return {};
}

}  // namespace

Columns gradient_report(const Columns& rows, const Policy& policy, const wire::LearningT& learning,
                        Trainer& trainer) {
  const std::vector<RowSegment> segments = segments_of(rows);
  Moments seen = no_observations(policy.model);
  trainer.load(policy.weights);
  std::vector<std::uint32_t> units(stage_own_rows(rows, segments, policy, trainer, seen));
  std::iota(units.begin(), units.end(), 0U);

  const auto raw = rows.get<float>(row::kReward);
  std::vector<float> rewards(raw.begin(), raw.end());
  for (float& reward : rewards) reward = static_cast<float>(reward * learning.reward_scale);
  std::vector<float> values(rewards.size() + rows.at(row::kFinalObservation).rows());
  trainer.forward({.values = values});
  const std::vector<float> advantages =
      generalized_advantages(segments, rewards, values, learning.gamma, learning.gae_lambda);
  std::vector<float> targets(advantages.size());
  std::transform(advantages.begin(), advantages.end(), values.begin(), targets.begin(),
                 std::plus());
  Columns terms;
  terms.set(staged::kAdvantage, Column::of(advantages));
  terms.set(staged::kValueTarget, Column::of(targets));
  trainer.stage(terms);

  const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::plain,
                                .value = learning.value_loss,
                                .entropy = learning.entropy};
  Columns sent;
  sent.merge(trainer.gradient(loss, units).read(), report::kGradient);
  sent.merge(seen.save(), report::kObservations);
  const TrainerMetrics statistics = trainer.take_metrics();
  sent.set(report::kPolicyLoss, Column::of(std::array{statistics.policy_loss}));
  sent.set(report::kValueLoss, Column::of(std::array{statistics.value_loss}));
  sent.set(report::kEntropy, Column::of(std::array{statistics.entropy}));
  sent.set(report::kExplainedVariance,
           Column::of(std::array{explained_variance(advantages, targets)}));

  const std::string what = non_finite_part(sent);
  if (what.empty()) return sent;
  throw Error(fmt::format(
      "the {} is NaN or infinite at version {} of the policy '{}'. Lower train.lr; if rewards or "
      "observations are large, start anew with a lower train.reward_scale or with "
      "model.observation_filter = \"mean_std\"",
      what, policy.version, policy.name));
}

void check_gradient_report(const Columns& sent, const ModelSpec& model) {
  const Columns gradient = sent.under(report::kGradient);
  for (const auto& [name, shape] : weight_layout(model)) gradient.require(name, DType::f32, shape);
  no_observations(model).load(sent.under(report::kObservations));
  sent.require(report::kExplainedVariance, DType::f64, {1});
  const std::string what = non_finite_part(sent);
  if (!what.empty())
    throw FormatError(fmt::format("damaged fragment: its {:.80} is not finite", what));
}

}  // namespace rollq
