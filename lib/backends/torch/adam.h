// Adam (Kingma and Ba, 2015) on a flat tensor of weights, in a form that a CUDA graph can hold.
#pragma once

#include <ATen/core/Tensor.h>

#include "lib/model/trainer.h"

namespace rollq::nn {

/// A step is `prepare` on the host, and then `step` on the device. Tensors only change in place.
struct Adam {
  /// The last `of_critic` parameters take AdamStep::critic_lr.
  explicit Adam(at::Tensor parameters, std::int64_t of_critic = 0);

  /// Counts a step, and sends its settings to the device.
  void prepare(const AdamStep& settings);

  /// Changes the weights. Returns the gradient's norm before its limit.
  at::Tensor step(const at::Tensor& gradient) const;

  at::Tensor weights;
  at::Tensor mean;
  at::Tensor mean_square;
  std::int64_t steps = 0;

 private:
  at::Tensor numbers_;
  std::int64_t of_critic_;
};

}  // namespace rollq::nn
