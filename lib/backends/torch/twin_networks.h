// Two networks of one model with one output, which take the same rows. Where they are plain MLPs,
// each layer of both is one batched product.
#pragma once

#include <array>

#include "lib/backends/torch/trainable.h"

namespace rollq::nn {

class TwinNetworks {
 public:
  TwinNetworks(const ModelSpec& spec, at::Device device, Precision precision);

  Trainable& operator[](std::size_t which) { return twins_.at(which); }

  /// [2, rows]
  at::Tensor operator()(const at::Tensor& rows, WeightSet set = WeightSet::current) const;

  /// Takes a step of Adam for each, given a loss's gradient by what the call above gave. Returns
  /// the sum of the two gradients' norms.
  at::Tensor descend(const at::Tensor& values, const at::Tensor& grads) const;

  void update_targets(float rate) const { targets_.lerp_(weights_, rate); }

 private:
  /// Each layer's weights as [2, in, out], and then its biases as [2, 1, out].
  std::vector<at::Tensor> layers_in(const at::Tensor& both) const;

  ModelSpec spec_;
  at::ScalarType type_;
  std::int64_t size_;
  /// [2, size_ or more]
  at::Tensor weights_, targets_;
  std::array<Trainable, 2> twins_;
  /// Empty if the model has encoders.
  std::vector<at::Tensor> layers_, target_layers_;
};

}  // namespace rollq::nn
