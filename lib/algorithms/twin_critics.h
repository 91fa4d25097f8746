// Two networks that each value an observation with a continuous action. The lower value counts,
// since an actor would seek out the errors of one alone (Fujimoto et al. 2018).
#pragma once

#include <array>
#include <memory>

#include "lib/algorithms/actor_critic_update.h"
#include "lib/backends/twins.h"
#include "lib/model/backend_choice.h"

namespace rollq {

/// To a trainer, a critic is a model of the value of one choice. `actor` names its layers.
ModelSpec critic_model(const ModelSpec& actor);

/// Actions are [count, size]. What a call returns is valid until the next.
class TwinCritics {
 public:
  /// The minibatches have `count` transitions.
  TwinCritics(const ModelSpec& actor, std::size_t count, const BackendChoice& backend);

  Trainer& operator[](std::size_t which) { return *critics_.at(which).trainer; }

  /// The lower of the target networks' values of these actions after the later observations.
  std::span<const float> target_values(const Transitions& drawn, std::span<const float> actions);

  /// Takes a step of each critic on weight * (Q - target)^2 / 2 for the actions that were taken.
  void learn(const GradientStep& step, std::span<const float> targets);

  struct Grads {
    std::span<const float> values;
    std::span<const float> by_action;
  };

  /// Which critic's value an actor climbs.
  enum class Climbed : std::uint8_t { lower, first };

  /// The value of these actions after the first observations, and its gradient by the actions.
  Grads differentiate(const Transitions& drawn, std::span<const float> actions, Climbed climbed);

  void update_targets(float rate);

  /// The means over both critics: value_loss, action_value and critic_gradient_norm.
  Metrics take_metrics();

 private:
  struct Critic {
    std::unique_ptr<Trainer> trainer;
    /// Values or errors, one for each row.
    std::vector<float> numbers;
    std::vector<float> input_grads;
  };

  /// Stages the drawn observations from row `first` on, each followed by its action.
  void stage(const Transitions& drawn, std::size_t first, std::span<const float> actions);

  std::size_t inputs_;
  std::size_t size_;
  TwinThreads threads_;
  std::array<Critic, 2> critics_;
  std::vector<std::uint32_t> rows_;
  Columns batch_;
  /// The elements of batch_.
  std::span<float> pairs_, targets_, weights_;
  std::vector<float> combined_, by_action_;
};

}  // namespace rollq
