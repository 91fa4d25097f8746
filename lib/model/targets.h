// How a trainer works out what its losses aim at, from rewards and from its own predictions.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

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

/// Why a segment ends.
enum class SegmentEnd : std::uint8_t { terminated, truncated, cut };

/// Rows `begin` to `end` - 1 of a batch, which are consecutive decisions of one agent.
struct RowSegment {
  std::size_t begin = 0;
  std::size_t end = 0;
  SegmentEnd ending = SegmentEnd::terminated;
};

/// All terms of PolicyGradientLoss, with standardised advantages. The staged observations are those
/// of the decisions, and then the final one of each segment that did not terminate.
struct AdvantageTargets {
  AdvantageRule rule;
  std::span<const RowSegment> segments;
  /// Each of these has one number for each decision.
  std::span<const float> rewards;
  std::span<const float> behaviour_log_probs;
  /// True if the actions may have other probabilities now than when they were taken.
  bool stale = true;
  /// Replaces only the advantages and value targets that an earlier call staged, by those of the
  /// present critic. It is not for V-trace, and `stale` should be false.
  bool recomputes = false;
};

/// A model whose head has a target keeps a second set of weights, which only update_target changes.
enum class WeightSet : std::uint8_t { current, target };

/// value_target = reward + discount * Q_target(s', argmax_a Q(s', a)), for n staged transitions and
/// their n later observations. It is Double DQN when `choosing` is the current weights.
struct QTargets {
  std::span<const float> rewards;
  std::span<const float> discounts;
  WeightSet choosing = WeightSet::current;
};

using Targets = std::variant<AdvantageTargets, QTargets>;

/// What is found on the way to AdvantageTargets.
struct AdvantageMetrics {
  /// The mean of w - 1 - log w for importance weights w, which estimates KL(behaviour || proximal).
  double lag_kl = 0;
  /// The mean weight of a row's term in the policy's loss.
  double ratio_mean = 0;
  /// 1 - Var(value_target - V) / Var(value_target); NaN if the targets are all equal.
  double explained_variance = 0;
};

}  // namespace rollq
