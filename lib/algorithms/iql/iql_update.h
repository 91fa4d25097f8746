// A gradient step of implicit Q-learning (Kostrikov, Nair and Levine 2022, algorithm 1). With
// u = min Q_target(s, a) - V(s) for the logged action a:
//   1. V minimises expectile_weight(u) * u^2 / 2, and so rises towards the best logged actions.
//   2. Each critic moves towards r + discount * V(s'), so no action outside the log is valued.
//   3. The actor clones the log, with the weight cloning_weight(u) for each action.
//   4. The target critics move by tau.
// All three losses take V as it was before the step.
#pragma once

#include <memory>
#include <vector>

#include "lib/algorithms/twin_critics.h"
#include "lib/core/flat_space.h"

namespace rollq {

struct IqlSettings {
  double expectile = 0.7;
  /// The paper's β.
  double inverse_temperature = 3;
  double max_weight = 100;
  double tau = 0.005;
};

/// Equation 5: |expectile - 1(u < 0)|.
float expectile_weight(float advantage, const IqlSettings& iql);

/// Equation 7: min(exp(inverse_temperature * u), max_weight).
float cloning_weight(float advantage, const IqlSettings& iql);

/// V has the layers of a critic, and sees no action.
ModelSpec state_value_model(const ModelSpec& actor);

class IqlUpdate final : public ActorCriticUpdate {
 public:
  /// `actor` is a Gaussian over `actions`. Each step takes `minibatch` transitions.
  IqlUpdate(const ModelSpec& actor, FlatSpace actions, int minibatch, const IqlSettings& iql,
            const BackendChoice& backend);

  Checkpointable& actor() override { return *actor_; }
  Checkpointable& critic(std::size_t which) override { return critics_[which]; }
  Checkpointable& state_value() { return *value_; }

  void step(const GradientStep& step) override;
  Metrics take_metrics() override;

 private:
  void show_critics(const Transitions& drawn);

  IqlSettings iql_;
  FlatSpace actions_;
  std::unique_ptr<Trainer> actor_;
  std::unique_ptr<Trainer> value_;
  TwinCritics critics_;

  /// These are sums over the rows since take_metrics.
  double advantages_ = 0;
  double cloning_weights_ = 0;
  double rows_seen_ = 0;

  /// These belong to the step under way.
  std::vector<std::uint32_t> rows_;
  /// The drawn transitions with clipped actions, and with each observation as its own later one.
  Transitions logged_;
  /// V(s) for each row, and then V(s').
  std::vector<float> values_;
  std::vector<float> critic_targets_;
  Columns value_terms_, actor_terms_;
  /// The elements of those columns.
  std::span<float> logged_observations_, logged_actions_, value_targets_, value_weights_,
      actor_weights_;
};

}  // namespace rollq
