// A problem small enough for its values to be computed exactly, and logs of it.
#pragma once

#include <array>

#include "lib/datasets/logged_data.h"
#include "lib/model/policy.h"

namespace rollq {

/// A ladder of six rungs, of which higher ones pay more. An agent starts on one of the lowest two,
/// and may climb, which can slip; rest, which can slide down; or leap to any rung, which can end
/// the episode. Rewards are noisy.
struct Ladder {
  static constexpr int kRungs = 6;
  static constexpr int kActions = 3;

  /// For each rung, the probability of each action.
  using Table = std::array<std::array<double, kActions>, kRungs>;

  int time_limit = 6;
  /// Without falls no state is terminal.
  bool falls = true;
  /// Resting is not allowed on even rungs, and the log has masks.
  bool masked = false;

  /// Climbs, and rests at the top; but on the lowest rung it leaps.
  static Table climber();
  /// Does as the climber would half of the time, and takes the other actions unevenly.
  static Table wanderer();

  /// Over the legal actions.
  Table legal(Table policy) const;

  /// By dynamic programming.
  double value(const Table& policy, double gamma) const;

  Log log(const Table& policy, int episodes, std::uint64_t seed) const;
};

/// A linear model whose outputs for a rung are the logarithms of the table's row.
Policy table_policy(const Ladder::Table& table, Head head = Head::categorical);

}  // namespace rollq
