// PolicyGradientLoss in differentiable tensor operations.
#pragma once

#include <ATen/core/Tensor.h>

#include "lib/backends/torch/network.h"
#include "lib/backends/torch/totals.h"
#include "lib/model/trainer.h"

namespace rollq::nn {

/// Some rows of the staged columns of the same names.
struct Minibatch {
  at::Tensor action;
  /// Only if there are masks.
  at::Tensor mask;
  at::Tensor proximal_log_prob;
  at::Tensor advantage;
  at::Tensor weight;
  /// Only with a critic.
  at::Tensor value_target;
  at::Tensor grad;
  /// Only if values are clipped.
  at::Tensor proximal_value;

  /// Only in a step that runs as a graph. [rows]: 1, or 0 for a row that only pads.
  at::Tensor counted;
  /// Only in a step that runs as a graph. PolicyGradientLoss's clip, value and entropy, which then
  /// replace its own.
  std::vector<at::Tensor> factors;
};

struct ActionScores {
  /// [rows] each.
  at::Tensor log_prob;
  at::Tensor entropy;
  /// [rows, mask_size], masked, and [rows, gaussians], where the head has any.
  at::Tensor logits;
  at::Tensor mean;
};

/// The log-probability and entropy of `rows.action`, given the actor's `outputs`.
ActionScores score_actions(const Network& network, const at::Tensor& outputs,
                           const Minibatch& rows);

/// `values` is undefined without a critic.
LossSums policy_gradient_sums(const PolicyGradientLoss& loss, const ActionScores& scores,
                              const at::Tensor& values, const Minibatch& rows);

}  // namespace rollq::nn
