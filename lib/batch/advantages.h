// AdvantageTargets in plain loops. lib/backends/torch/advantages.h has the same in tensors, and
// each tests the other.
#pragma once

#include "lib/batch/returns.h"
#include "lib/model/trainer.h"

namespace rollq {

/// What a model predicts for a batch before it learns from it.
struct BatchPredictions {
  /// The log-probability of each action. It is empty unless the batch is stale.
  std::vector<float> log_probs;
  /// The values of the rows, then of the final observations. It is empty without a critic.
  std::vector<float> values;
};

BatchPredictions predict_batch(Trainer& trainer, const AdvantageTargets& targets, bool critic);

struct Advantages {
  /// The staged columns of PolicyGradientLoss, whose advantages are not yet standardised.
  Columns terms;
  AdvantageMetrics metrics;
};

Advantages advantages_of(const AdvantageTargets& targets, const BatchPredictions& predictions);

/// Standardises the advantages of `terms` in place, and stages them all.
void stage_standardized(Trainer& trainer, const Columns& terms);

struct Importance {
  /// For each row, proximal / behaviour probability, up to kMaxImportanceWeight.
  std::vector<float> weights;
  /// The mean of w - 1 - log w, which estimates KL(behaviour || proximal).
  double kl = 0;
};

Importance importance(std::span<const float> proximal_log_probs,
                      std::span<const float> behaviour_log_probs);

}  // namespace rollq
