// Two networks that each value an observation with a continuous action. The lower value counts,
// since an actor would seek out the errors of one alone (Fujimoto et al. 2018).
#pragma once

#include <array>
#include <memory>

#include "lib/batch/transitions.h"
#include "lib/model/backend_choice.h"
#include "lib/model/trainer.h"

namespace rollq {

/// Actions are [count, size]. What a call returns is valid until the next.
class TwinCritics {
 public:
  /// With the layers of `actor`, for minibatches of `count` transitions.
  TwinCritics(const ModelSpec& actor, std::size_t count, std::uint64_t seed,
              const BackendChoice& backend);

  /// How many floats save would give.
  static double saved_floats(const ModelSpec& actor);

  /// The lower of the target networks' values of these actions after the later observations.
  std::span<const float> target_values(const Transitions& drawn, std::span<const float> actions);

  /// A step of each on weight * (Q - target)^2 / 2 for the actions that were taken. Returns the
  /// mean size of each transition's two errors.
  std::span<const float> learn(const Transitions& drawn, std::span<const float> targets,
                               const AdamStep& step);

  struct Grads {
    std::span<const float> values;
    std::span<const float> by_action;
  };

  /// The lower value of these actions after the first observations, and its derivatives by them.
  Grads differentiate(const Transitions& drawn, std::span<const float> actions);

  void update_targets(float rate);

  std::array<Trainer*, 2> trainers() {
    return {critics_[0].trainer.get(), critics_[1].trainer.get()};
  }

  /// The mean of both networks' value_loss, action_value and gradient_norm.
  LossStatistics take_statistics();

  Columns weights() const;
  Columns save() const;
  /// Both throw FormatError for the state of another model. The second takes only the weights.
  void load(const Columns& state);
  void start_from(const Columns& state);

 private:
  struct Critic {
    std::string prefix;
    std::unique_ptr<Trainer> trainer;
    /// Values or errors, one for each row.
    std::vector<float> numbers;
    std::vector<float> input_grads;
  };

  /// Stages the drawn observations from row `first` on, each followed by its action.
  void stage(const Transitions& drawn, std::size_t first, std::span<const float> actions);

  std::size_t inputs_;
  std::size_t size_;
  std::array<Critic, 2> critics_;
  std::vector<std::uint32_t> rows_;
  Columns batch_;
  /// The elements of batch_.
  std::span<float> pairs_, targets_, weights_;
  std::vector<float> combined_, by_action_;
};

}  // namespace rollq
