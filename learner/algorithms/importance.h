// Corrects for rows that an older policy sampled (Hilton, Cobbe and Schulman 2022).
#pragma once

#include <span>
#include <vector>

#include "lib/model/advantage_rule.h"

namespace rollq {

struct Importance {
  /// For each row, proximal / behaviour probability, up to kMaxImportanceWeight.
  std::vector<float> weights;
  /// The mean of w - 1 - log w, which estimates KL(behaviour || proximal).
  double kl = 0;
};

Importance importance(std::span<const float> proximal_log_probs,
                      std::span<const float> behaviour_log_probs);

}  // namespace rollq
