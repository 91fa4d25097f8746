#include "lib/algorithms/q_learning.h"

#include <array>
#include <numeric>
#include <utility>

#include "lib/job/seat_model.h"
#include "lib/jobfile/dqn_keys.h"
#include "lib/model/scores.h"

namespace rollq {
namespace {

constexpr std::string_view kGradientStepsPart = "gradient_steps";

ModelSpec q_model(const JobSettings& settings, const Seat& seat) {
  ModelSpec model = model_for(seat, settings.model, /*critic=*/false);
  model.readout = q_readout(settings);
  return model;
}

}  // namespace

void q_targets(std::span<const float> rewards, std::span<const float> discounts,
               std::span<const float> choosing, std::span<const float> valuing,
               std::span<float> targets) {
  const std::size_t actions = valuing.size() / targets.size();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const std::size_t best = best_action(choosing.subspan(i * actions, actions));
    targets[i] = rewards[i] + discounts[i] * valuing[i * actions + best];
  }
}

QLearning::QLearning(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                     double conservative)
    : ModelAlgorithm(settings, q_model(settings, seat), backend),
      conservative_(static_cast<float>(conservative)) {}

void QLearning::learn(const Transitions& transitions, std::int64_t steps, std::span<float> errors) {
  const DqnSettings& dqn = settings().dqn;
  trainer().stage(transitions.staged);
  stage_targets(transitions);

  const TemporalDifferenceLoss loss{
      .huber = dqn.huber > 0 ? static_cast<float>(dqn.huber) : TemporalDifferenceLoss::kSquared,
      .conservative = conservative_};
  AdamStep step = adam_step(steps);
  step.epsilon = kPyTorchAdamEpsilon;
  trainer().apply(trainer().gradient(loss, rows_, errors), step);
  if (++gradient_steps_ % dqn.target_every == 0) trainer().update_target(1);
  has_learnt_ = true;
}

void QLearning::stage_targets(const Transitions& transitions) {
  const std::size_t count = transitions.size();
  if (rows_.size() != count) {
    rows_.resize(count);
    std::iota(rows_.begin(), rows_.end(), 0U);
    target_scores_.resize(count * model().outputs);
    current_scores_.resize(target_scores_.size());
    terms_.add<float>(staged::kValueTarget, {std::ssize(rows_)});
    terms_.add<float>(staged::kWeight, {std::ssize(rows_)});
  }
  Column targets = terms_.at(staged::kValueTarget);
  Column weights = terms_.at(staged::kWeight);
  std::ranges::copy(transitions.weights, weights.as<float>().begin());
  const bool is_double = settings().dqn.double_q;
  if (trainer().estimates_on_device()) {
    std::ranges::copy(transitions.rewards, targets.as<float>().begin());
    trainer().stage(terms_);
    trainer().add_later_values(transitions.discounts,
                               is_double ? WeightSet::current : WeightSet::target);
    return;
  }
  trainer().score(WeightSet::target, count, target_scores_);
  if (is_double) trainer().score(WeightSet::current, count, current_scores_);
  q_targets(transitions.rewards, transitions.discounts,
            is_double ? current_scores_ : target_scores_, target_scores_, targets.as<float>());
  trainer().stage(terms_);
}

Metrics QLearning::finish_update(std::int64_t steps) {
  count_update();
  const AdamStep step = adam_step(steps);
  Metrics metrics{{"gradient_steps", static_cast<double>(gradient_steps_)}, {"lr", step.lr}};
  if (!std::exchange(has_learnt_, false)) return metrics;
  const LossStatistics statistics = trainer().take_statistics();
  require_finite(first_non_finite(statistics), step);
  metrics.insert({{"value_loss", statistics.value_loss},
                  {"action_value", statistics.action_value},
                  {"td_error", statistics.error_size},
                  {"gradient_norm", statistics.gradient_norm}});
  if (conservative_ > 0) metrics["conservative_gap"] = statistics.conservative_gap;
  return metrics;
}

Columns QLearning::save() const {
  Columns state = ModelAlgorithm::save();
  state.set(kGradientStepsPart, Column::of(std::array{gradient_steps_}));
  return state;
}

void QLearning::load(const Columns& state) {
  ModelAlgorithm::load(state);
  gradient_steps_ = state.get<std::int64_t>(kGradientStepsPart, {1}).front();
}

}  // namespace rollq
