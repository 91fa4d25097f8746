// Adam (Kingma and Ba, 2015) on a network's flat weights.
#pragma once

#include <ATen/core/Tensor.h>

#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/network.h"
#include "lib/model/trainer.h"

namespace rollq::nn {

class Adam {
 public:
  /// Goes on from the optimizer's columns in `state`, or starts afresh if there are none. Throws
  /// FormatError.
  Adam(const Network& network, const Columns& state);

  /// Changes `weights` in place. Returns the gradient's norm before its limit, on the device.
  at::Tensor apply(const at::Tensor& weights, at::Tensor gradient, const AdamStep& step);

  /// The same as one graph, which takes `step` and what follows from the count of steps in a
  /// tensor. `weights` are the same at each call, and the norm holds until the next.
  at::Tensor replay(const at::Tensor& weights, const at::Tensor& gradient, const AdamStep& step);

  std::int64_t steps() const { return steps_; }

  Columns save(const Network& network) const;

 private:
  double unbiased(double beta) const;

  at::Tensor mean_;
  at::Tensor mean_square_;
  std::int64_t steps_ = 0;

  /// Of replay: the step, and its inputs.
  FixedWork graphed_;
  at::Tensor gradient_;
  at::Tensor numbers_;
};

}  // namespace rollq::nn
