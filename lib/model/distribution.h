// The ways in which a network's last layer becomes an action. Each has a file of its own.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "lib/core/bytes.h"
#include "lib/core/random.h"

namespace rollq {

constexpr float kHalfLogTwoPi = 0.918938533F;

enum class Head : std::uint8_t {
  /// The outputs are the logits of a choice.
  categorical,
  /// The outputs are the means of independent Gaussians.
  gaussian,
  /// The outputs are Q(s, a) for each choice.
  action_values,
  /// The outputs are each choice's advantage A and then V, and Q = V + A - the mean of A over the
  /// allowed choices (Wang et al. 2016).
  dueling,
  /// The outputs are the means and then the log deviations of Gaussians that pass through tanh.
  squashed,
  /// The action is tanh of the outputs. Exploration adds Gaussian noise, and clips the sum.
  deterministic,
};

/// What one head is given to choose one action from.
struct HeadInput {
  /// The head's part of a row of scores: see scores.h.
  std::span<const float> scores;
  /// It has 0 for each choice that is not allowed, and is empty if all are.
  ByteView mask;
  /// The weight actor.log_std, if the head has one.
  std::span<const float> log_std;
  /// Null to take the most likely action.
  RandomStream* random = nullptr;
  /// See ActorInput::exploration.
  double exploration = 0;
};

struct Distribution {
  /// The end of a model's description, which checkpoints keep. It must not change.
  std::string_view description;
  bool is_discrete = false;
  /// True if a trainer can give its actions' log-probabilities, and so a policy gradient.
  bool has_log_probs = false;
  /// True if its deviations are the weight actor.log_std, the same in every state.
  bool has_log_std = false;
  /// True if a trainer keeps target weights for it.
  bool has_target = false;
  /// True if its most likely action is tanh of its first outputs.
  bool is_tanh = false;
  /// The scores for each choice, or for each element of a continuous action.
  int scores_each = 1;

  /// A discrete head returns its choice, and any other fills `action`. Both add the action's
  /// log-probability to `log_prob`. Throws Error if the mask allows nothing.
  std::int32_t (*choose)(const HeadInput& in, std::span<float> action, float& log_prob) = nullptr;
};

extern const Distribution kCategorical, kGaussian, kActionValues, kDueling, kSquashed,
    kDeterministic;

inline const Distribution& distribution_of(Head head) {
  static constexpr std::array kAll{&kCategorical, &kGaussian, &kActionValues,
                                   &kDueling,     &kSquashed, &kDeterministic};
  return *kAll[static_cast<std::size_t>(head)];
}

/// The log-density of an action of `size` elements under a mixture: with the chance `exploration`
/// it is drawn uniformly at random from [-1, 1], and otherwise it has the log-density `log_prob`.
double mixed_with_uniform(double log_prob, double exploration, std::size_t size);

}  // namespace rollq
