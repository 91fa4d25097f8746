#include "lib/backends/torch/twin_networks.h"

#include <ATen/ops/baddbmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/flatten_dense_tensors.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/autograd.h>

#include "lib/backends/torch/device.h"

namespace rollq::nn {

TwinNetworks::TwinNetworks(const ModelSpec& spec, at::Device device, Precision precision)
    : spec_(spec),
      type_(precision == Precision::bfloat16 ? at::kBFloat16 : at::kFloat),
      size_(zero_weights(spec, at::kCPU).numel()),
      // The second network is aligned as the first is.
      weights_(at::zeros({2, (size_ + 63) / 64 * 64}, at::device(device).dtype(at::kFloat))),
      targets_(weights_.clone()),
      twins_{Trainable(spec, weights_[0].narrow(0, 0, size_), targets_[0].narrow(0, 0, size_),
                       precision),
             Trainable(spec, weights_[1].narrow(0, 0, size_), targets_[1].narrow(0, 0, size_),
                       precision)} {
  if (!spec.input().members.empty()) return;
  target_layers_ = layers_in(targets_);
  for (const at::Tensor& layer : layers_in(weights_)) {
    layers_.push_back(layer.detach().requires_grad_());
  }
}

std::vector<at::Tensor> TwinNetworks::layers_in(const at::Tensor& both) const {
  std::vector<at::Tensor> layers;
  std::int64_t start = 0;
  for (const auto& [name, shape] : weight_layout(spec_)) {
    const at::Tensor part = both.narrow(1, start, c10::multiply_integers(shape));
    layers.push_back(shape.size() == 2 ? part.unflatten(1, shape).transpose(1, 2)
                                       : part.unsqueeze(1));
    start += part.size(1);
  }
  return layers;
}

at::Tensor TwinNetworks::operator()(const at::Tensor& rows, WeightSet set) const {
  if (layers_.empty()) return at::stack({twins_[0](rows, set), twins_[1](rows, set)}).squeeze(2);
  const std::vector<at::Tensor>& layers = set == WeightSet::target ? target_layers_ : layers_;
  const std::size_t last = layers.size() - 2;
  at::Tensor x = rows.expand({2, -1, -1});
  for (std::size_t i = 0; i < last; i += 2) {
    x = at::baddbmm(as_type(layers[i + 1], type_), as_type(x, type_), as_type(layers[i], type_));
    if (spec_.has_layer_norm("actor"))
      x = at::layer_norm(x, {x.size(2)}, {}, {}, kLayerNormEpsilon);
    x = activate(spec_.activation, x);
  }
  return at::baddbmm(layers[last + 1], as_type(x, at::kFloat), layers[last]).squeeze(2);
}

at::Tensor TwinNetworks::descend(const at::Tensor& values, const at::Tensor& grads) const {
  at::Tensor both;
  if (layers_.empty()) {
    std::vector<at::Tensor> parameters = twins_[0].network().parameters();
    const std::vector<at::Tensor>& second = twins_[1].network().parameters();
    parameters.insert(parameters.end(), second.begin(), second.end());
    both = at::flatten_dense_tensors(torch::autograd::grad({values}, parameters, {grads}))
               .view({2, size_});
  } else {
    std::vector<at::Tensor> parts = torch::autograd::grad({values}, layers_, {grads});
    for (at::Tensor& part : parts) part = part.transpose(1, 2).flatten(1);
    both = at::cat(parts, 1);
  }
  const std::vector<at::Tensor> gradients = both.unbind();
  return twins_[0].apply(gradients[0]).add_(twins_[1].apply(gradients[1]));
}

}  // namespace rollq::nn
