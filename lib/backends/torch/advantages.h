// An AdvantageRule in tensor operations, for a device that is not to wait for the host.
#pragma once

#include <ATen/core/Tensor.h>

#include "lib/backends/torch/tower.h"
#include "lib/model/advantage_rule.h"

namespace rollq::nn {

/// Predictions on a device.
struct Predicted {
  /// [n]. Undefined if the outcomes are not stale.
  at::Tensor log_probs;
  /// [n + k]. Undefined without a critic.
  at::Tensor values;
};

/// The staged columns that PolicyGradientLoss reads, by name.
NamedTensors estimated_terms(const AdvantageRule& rule, const Outcomes& outcomes,
                             const Predicted& predicted, at::Device device);

}  // namespace rollq::nn
