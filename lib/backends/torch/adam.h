// Adam (Kingma and Ba, 2015) on a flat tensor of weights, in a form that a CUDA graph can hold.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <vector>

#include "lib/model/trainer.h"

namespace rollq::nn {

/// What a graph fixes of a step: all but the learning rates.
using AdamConstants = std::array<float, 5>;
AdamConstants adam_constants(const AdamStep& step);

/// A step is `prepare` on the host, and then `step` on the device. Tensors only change in place.
class Adam {
 public:
  /// The last `of_critic` parameters take AdamStep::critic_lr.
  explicit Adam(at::Tensor parameters, std::int64_t of_critic = 0);

  /// Counts a step. It calls the device only if a learning rate has changed.
  void prepare(const AdamStep& settings);

  /// Changes the weights, and limits `gradient` in place. Returns its norm before that.
  at::Tensor step(const at::Tensor& gradient) const;

  std::int64_t steps() const { return steps_; }
  void set_steps(std::int64_t steps);

  at::Tensor weights;
  at::Tensor mean;
  at::Tensor mean_square;

 private:
  /// Neighbouring pieces of the tensors that have one learning rate.
  struct Group {
    std::size_t first = 0;
    std::size_t count = 0;
    at::Tensor lr;
    std::optional<float> lr_on_device;
  };

  std::vector<std::int64_t> sizes_;
  std::vector<at::Tensor> weight_pieces_, mean_pieces_, square_pieces_;
  /// The actor's, and then any critic's.
  std::vector<Group> groups_;
  std::int64_t steps_ = 0;
  at::Tensor steps_on_device_;
  AdamStep settings_;
};

}  // namespace rollq::nn
