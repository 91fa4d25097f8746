// An AdvantageRule on the host. Pure functions.
#pragma once

#include "lib/batch/returns.h"
#include "lib/model/advantage_rule.h"

namespace rollq {

/// What a model makes of a batch before it learns from it.
struct Forecast {
  /// Of each action. Empty if that is the log-probability with which it was taken.
  std::vector<float> log_probs;
  /// Those of the rows, then those of the final observations. Empty without a critic.
  std::vector<float> values;
};

/// One of each for each row.
struct Advantages {
  /// Not yet standardised.
  std::vector<float> advantages;
  /// Empty without a critic.
  std::vector<float> value_targets;
  /// Of each row's term in the policy's loss.
  std::vector<float> weights;

  /// Importance::kl
  double lag_kl = 0;
  double explained_variance = 0;
};

Advantages advantages_of(const AdvantageRule& rule, std::span<const RowSegment> segments,
                         std::span<const float> rewards, std::span<const float> behaviour_log_probs,
                         const Forecast& forecast);

/// As Outcomes::next_rows has them.
std::vector<std::int64_t> next_rows_in(std::span<const RowSegment> segments);

struct Importance {
  /// For each row, proximal / behaviour probability, up to kMaxImportanceWeight.
  std::vector<float> weights;
  /// The mean of w - 1 - log w, which estimates KL(behaviour || proximal).
  double kl = 0;
};

Importance importance(std::span<const float> proximal_log_probs,
                      std::span<const float> behaviour_log_probs);

}  // namespace rollq
