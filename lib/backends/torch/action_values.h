// Scores and TemporalDifferenceLoss in differentiable tensor operations.
#pragma once

#include "lib/backends/torch/policy_gradient.h"

namespace rollq::nn {

/// [rows, score_size], as lib/model/scores.h has them. Without a `mask` all is allowed.
at::Tensor scores_of(const ModelSpec& spec, const at::Tensor& last_layer, const at::Tensor& mask);

/// [rows]: the value in `valuing` of the best allowed action in `choosing`. Both are scores.
at::Tensor value_of_best(const at::Tensor& choosing, const at::Tensor& valuing);

/// `values` are scores. Reads the rows' actions and targets, and their weights if they have any.
LossSums temporal_difference_sums(const TemporalDifferenceLoss& loss, const at::Tensor& values,
                                  const Minibatch& rows);

}  // namespace rollq::nn
