#include "lib/algorithms/iql/iql_update.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lib/backends/backend.h"
#include "lib/batch/clipped_actions.h"
#include "lib/core/portable_math.h"

namespace rollq {

float expectile_weight(float advantage, const IqlSettings& iql) {
  return static_cast<float>(advantage < 0 ? 1 - iql.expectile : iql.expectile);
}

float cloning_weight(float advantage, const IqlSettings& iql) {
  return static_cast<float>(
      std::min(portable::exp(iql.inverse_temperature * advantage), iql.max_weight));
}

ModelSpec state_value_model(const ModelSpec& actor) {
  ModelSpec model = critic_model(actor);
  model.input().size = actor.input().size;
  model.input().appended = 0;
  return model;
}

IqlUpdate::IqlUpdate(const ModelSpec& actor, FlatSpace actions, int minibatch,
                     const IqlSettings& iql, const BackendChoice& backend)
    : iql_(iql),
      actions_(std::move(actions)),
      actor_(make_trainer(actor, backend)),
      value_(make_trainer(state_value_model(actor), backend)),
      critics_(actor, minibatch, backend),
      rows_(minibatch),
      logged_{.rewards = std::vector<float>(minibatch)},
      values_(2 * rows_.size()),
      critic_targets_(minibatch) {
  std::iota(rows_.begin(), rows_.end(), 0U);
  logged_observations_ =
      logged_.staged.add<float>(staged::kObservation, {2 * minibatch, actor.input().size});
  logged_actions_ = logged_.staged.add<float>(staged::kAction, {minibatch, actor.outputs()});
  value_terms_.add<std::int32_t>(staged::kAction, {minibatch});
  value_targets_ = value_terms_.add<float>(staged::kValueTarget, {minibatch});
  value_weights_ = value_terms_.add<float>(staged::kWeight, {minibatch});
  // Weighted cloning is a plain policy gradient, which has no ratio, with every advantage 1.
  actor_terms_.add<float>(staged::kProximalLogProb, {minibatch});
  std::ranges::fill(actor_terms_.add<float>(staged::kAdvantage, {minibatch}), 1.0F);
  actor_weights_ = actor_terms_.add<float>(staged::kWeight, {minibatch});
}

void IqlUpdate::show_critics(const Transitions& drawn) {
  const std::size_t half = logged_observations_.size() / 2;
  const auto observations = drawn.staged.get<float>(staged::kObservation).first(half);
  std::ranges::copy(observations, logged_observations_.begin());
  std::ranges::copy(observations, logged_observations_.subspan(half).begin());
  std::ranges::copy(drawn.staged.get<float>(staged::kAction), logged_actions_.begin());
  clip_actions(actions_, logged_actions_);
  logged_.weights = drawn.weights;
}

void IqlUpdate::step(const GradientStep& step) {
  const Transitions& drawn = step.drawn;
  show_critics(drawn);
  const std::span<const float> q = critics_.target_values(logged_, logged_actions_);
  value_terms_.set(staged::kObservation, drawn.staged.at(staged::kObservation));
  value_->stage(value_terms_);
  value_->forward({.scores = values_});
  for (const std::size_t row : rows_) {
    const float advantage = q[row] - values_[row];
    value_targets_[row] = q[row];
    value_weights_[row] = expectile_weight(advantage, iql_);
    critic_targets_[row] = drawn.rewards[row] + drawn.discounts[row] * values_[rows_.size() + row];
    actor_weights_[row] = cloning_weight(advantage, iql_);
    advantages_ += advantage;
    cloning_weights_ += actor_weights_[row];
  }
  rows_seen_ += static_cast<double>(rows_.size());

  value_->stage(value_terms_);
  const TemporalDifferenceLoss squared{.huber = TemporalDifferenceLoss::kSquared};
  value_->apply(value_->gradient(squared, rows_), step.adam.of_critic());

  critics_.learn({logged_, step.adam, step.number, step.random}, critic_targets_);

  actor_terms_.merge(drawn.staged);
  actor_->stage(actor_terms_);
  const PolicyGradientLoss cloning{.objective = PolicyGradientLoss::Objective::plain, .value = 0};
  actor_->apply(actor_->gradient(cloning, rows_), step.adam);

  critics_.update_targets(static_cast<float>(iql_.tau));
}

Metrics IqlUpdate::take_metrics() {
  Metrics metrics = critics_.take_metrics();
  const TrainerMetrics of_actor = actor_->take_metrics();
  const double rows = std::exchange(rows_seen_, 0);
  metrics.insert({{"expectile_loss", value_->take_metrics().value_loss},
                  {"advantage", std::exchange(advantages_, 0) / rows},
                  {"cloning_weight", std::exchange(cloning_weights_, 0) / rows},
                  {"policy_loss", of_actor.policy_loss},
                  {"entropy", of_actor.entropy},
                  {"gradient_norm", of_actor.gradient_norm}});
  return metrics;
}

}  // namespace rollq
