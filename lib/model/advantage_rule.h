// How the terms of PolicyGradientLoss follow from rewards and from a model's own predictions.
#pragma once

#include <cstdint>
#include <span>

namespace rollq {

/// Keeps one unlikely action from outweighing the rest of a batch.
constexpr float kMaxImportanceWeight = 100;

struct AdvantageRule {
  enum class Kind : std::uint8_t {
    /// Discounted returns, with no critic.
    returns,
    generalized,
    vtrace,
  };

  Kind kind = Kind::generalized;
  double gamma = 0.99;
  double lambda = 1;
  /// Only for V-trace: its paper's ρ and c with a bar.
  double max_ratio = 1;
  double max_trace = 1;
};

/// One of each for each staged decision.
struct Outcomes {
  static constexpr std::int64_t kNothingFollows = -1;

  std::span<const float> rewards;
  std::span<const float> behaviour_log_probs;
  /// The staged row that follows: the next decision, a final observation, or kNothingFollows.
  std::span<const std::int64_t> next_rows;
  /// Whether the actions may have other probabilities now than when they were taken.
  bool stale = true;
};

}  // namespace rollq
