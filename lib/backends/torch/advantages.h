// AdvantageTargets in tensor operations, so that a GPU need not wait for the host.
#pragma once

#include <ATen/core/Tensor.h>

#include "lib/backends/torch/tower.h"
#include "lib/model/targets.h"

namespace rollq::nn {

/// Predictions on a device.
struct Predicted {
  /// [n]. Undefined unless the batch is stale.
  at::Tensor log_probs;
  /// [n + k]. Undefined without a critic.
  at::Tensor values;
};

struct TensorAdvantages {
  /// The staged columns that PolicyGradientLoss reads, by name.
  NamedTensors terms;
  /// f64[3], in the order of AdvantageMetrics.
  at::Tensor metrics;
};

TensorAdvantages tensor_advantages(const AdvantageTargets& targets, const Predicted& predicted,
                                   at::Device device);

}  // namespace rollq::nn
