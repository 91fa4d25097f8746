// Scores are what a model makes of one observation, before any action is drawn: the value of each
// action, or else the last layer's numbers. A choice that its mask forbids scores kMaskedLogit, so
// a maximum, a softmax or an expectation over scores needs no mask.
#pragma once

#include <span>

#include "lib/model/model_spec.h"
#include "lib/model/staged.h"

namespace rollq {

/// Turns whole rows of the last layer's numbers into scores, and returns the part of `last_layer`
/// that these take. Without masks all is allowed.
std::span<float> to_scores(const ModelSpec& spec, ByteView masks, std::span<float> last_layer);

/// What the dueling readout adds to each advantage. `advantage(i)` gives that of choice i.
template <class Advantage>
float dueling_offset(float state_value, std::size_t choices, const std::uint8_t* mask,
                     const Advantage& advantage) {
  float sum = 0;
  float allowed = 0;
  for (std::size_t i = 0; i < choices; ++i) {
    if (mask != nullptr && mask[i] == 0) continue;
    sum += advantage(i);
    ++allowed;
  }
  return state_value - sum / allowed;
}

/// How many of one row's choices are allowed.
std::size_t allowed_actions(std::span<const float> scores);

/// The first of the highest of one row's scores: the action of a greedy policy.
std::size_t best_action(std::span<const float> scores);

/// How a policy of a categorical head is run.
struct Acting {
  bool greedy = false;
  /// Policy::exploration, which counts only for action values that are not run greedily.
  float exploration = 0;
};

/// Replaces whole rows of a categorical head's scores by the probability with which an Actor takes
/// each action.
void to_probabilities(const ModelSpec& spec, const Acting& acting, std::span<float> scores);

}  // namespace rollq
