// One built-in network: an actor or a critic.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "lib/model/model_spec.h"

namespace rollq::nn {

using NamedTensors = std::map<std::string, at::Tensor>;

/// It may change `x` in place.
at::Tensor activate(Activation activation, const at::Tensor& x);

/// Observations as `Tower::features` takes them: float32, or images that are of its `type` already.
at::Tensor tower_input(const ModelSpec& spec, const at::Tensor& observations, at::ScalarType type);

class Tower {
 public:
  Tower() = default;
  /// Builds the network of those `weights` that are named for `network`. A shared critic has only a
  /// last layer. Convolutions and hidden layers compute in `type`, and all else in float32.
  Tower(const ModelSpec& spec, const NamedTensors& weights, const std::string& network,
        at::ScalarType type);

  /// What reaches the last layer. `state` is [sequences, state_size], and is replaced by the next.
  at::Tensor features(at::Tensor x, const at::Tensor& steps, at::Tensor& state) const;

  at::Tensor head(const at::Tensor& features) const;

 private:
  struct Layer {
    at::Tensor weight;
    at::Tensor bias;
  };

  /// A member of each frame that this network sees.
  struct Encoder {
    const MemberSpec* member = nullptr;
    std::int64_t first = 0;
    std::vector<Layer> convolutions;
    std::vector<Layer> hidden;
  };

  /// Takes images with their channels last in memory, and gives flat rows.
  at::Tensor convolve(at::Tensor x, const std::vector<Layer>& layers,
                      const std::vector<Convolution>& convolutions) const;
  /// `x` is [rows, frames, the member's size].
  at::Tensor encode(const Encoder& encoder, at::Tensor x) const;
  at::Tensor encode_members(const at::Tensor& rows) const;
  at::Tensor remember(const at::Tensor& x, const at::Tensor& steps, at::Tensor& state) const;

  const ModelSpec* spec_ = nullptr;
  at::ScalarType type_ = at::kFloat;
  bool has_layer_norm_ = false;
  std::vector<Layer> convolutions_;
  std::vector<Encoder> encoders_;
  std::vector<Layer> hidden_;
  /// In the order that at::lstm and at::gru take them.
  std::vector<at::Tensor> memory_;
  Layer head_;
};

}  // namespace rollq::nn
