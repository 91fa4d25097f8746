// The step of td3_update.h, with the gradient of tanh worked out by hand.
#include <numeric>

#include "lib/algorithms/td3/td3_update.h"
#include "lib/algorithms/twin_critics.h"
#include "lib/backends/backend.h"
#include "lib/core/portable_math.h"

namespace rollq {
namespace {

class Td3OnTrainers final : public ActorCriticUpdate {
 public:
  Td3OnTrainers(const ActorCriticParts& parts, const Td3Settings& td3)
      : td3_(td3),
        tau_(parts.tau),
        actor_(make_trainer(parts.actor, parts.backend)),
        critics_(parts.actor, parts.replay.minibatch, parts.backend),
        rows_(parts.replay.minibatch),
        actions_(rows_.size() * parts.actor.outputs()),
        targets_(parts.replay.minibatch),
        grads_(actor_terms_.add<float>(staged::kGradOutput,
                                       {parts.replay.minibatch, parts.actor.outputs()})) {
    std::iota(rows_.begin(), rows_.end(), 0U);
  }

  Checkpointable& actor() override { return *actor_; }
  Checkpointable& critic(std::size_t which) override { return critics_[which]; }

  void step(const GradientStep& step) override {
    actor_->stage(step.drawn.staged);
    train_critics(step);
    if ((step.number + 1) % td3_.policy_delay != 0) return;
    train_actor(step);
    actor_->update_target(tau_);
    critics_.update_targets(tau_);
  }

  Metrics take_metrics() override {
    Metrics metrics = critics_.take_metrics();
    if (actor_steps_ == 0) return metrics;
    metrics["policy_loss"] = std::exchange(policy_loss_, 0) / std::exchange(actor_steps_, 0);
    metrics["gradient_norm"] = actor_->take_metrics().gradient_norm;
    return metrics;
  }

 private:
  void train_critics(const GradientStep& step) {
    actor_->forward(
        {.scores = actions_, .first_scored = rows_.size(), .weights = WeightSet::target});
    RandomStream random = step.random;
    for (float& action : actions_) {
      const double noise = td3_.draw_target_noise(random);
      action = static_cast<float>(std::clamp(portable::tanh(action) + noise, -1.0, 1.0));
    }
    const std::span<const float> later = critics_.target_values(step.drawn, actions_);
    for (const std::size_t row : rows_) {
      targets_[row] = step.drawn.rewards[row] + step.drawn.discounts[row] * later[row];
    }
    critics_.learn(step, targets_);
  }

  /// Takes a step on the mean of -Q1(s, tanh(actor(s))).
  void train_actor(const GradientStep& step) {
    actor_->forward({.scores = actions_});
    for (float& action : actions_) action = portable::tanh(action);
    const auto [values, by_action] =
        critics_.differentiate(step.drawn, actions_, TwinCritics::Climbed::first);
    for (std::size_t i = 0; i < actions_.size(); ++i) {
      grads_[i] = -by_action[i] * (1 - actions_[i] * actions_[i]);
    }
    actor_->stage(actor_terms_);
    actor_->apply(actor_->gradient(BackwardLoss(), rows_), step.adam);
    policy_loss_ -= std::accumulate(values.begin(), values.end(), 0.0) / values.size();
    ++actor_steps_;
  }

  Td3Settings td3_;
  float tau_;
  std::unique_ptr<Trainer> actor_;
  TwinCritics critics_;

  /// These are sums over the actor's steps since take_metrics.
  double policy_loss_ = 0;
  int actor_steps_ = 0;

  /// These belong to the step under way.
  std::vector<std::uint32_t> rows_;
  std::vector<float> actions_;
  std::vector<float> targets_;
  Columns actor_terms_;
  /// The elements of actor_terms_.
  std::span<float> grads_;
};

}  // namespace

std::unique_ptr<ActorCriticUpdate> td3_on_trainers(const ActorCriticParts& parts,
                                                   const Td3Settings& td3) {
  return std::make_unique<Td3OnTrainers>(parts, td3);
}

}  // namespace rollq
