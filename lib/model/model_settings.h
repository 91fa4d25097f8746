// The [model] table of a job file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/model/model_spec.h"

namespace rollq {

enum class FilterKind : std::uint8_t { none, mean_std };

struct ModelSettings {
  std::vector<int> hidden{64, 64};
  Activation activation = Activation::tanh;
  FilterKind observation_filter = FilterKind::none;
  /// Where a Gaussian head starts.
  double log_std = 0;
  /// A run folder or checkpoint file, as an absolute path; empty for none.
  std::string init_from;
  std::vector<Convolution> convolutions;
  bool standardize_frames = false;
  Memory memory = Memory::none;
  int memory_width = 64;
  int sequence = 32;
  bool shared_critic = false;
  /// A TorchScript file, as an absolute path; empty for none.
  std::string file;
  /// Unless it is set, a critic of its own has the layers of `hidden`.
  std::optional<std::vector<int>> critic_hidden;
  Initialization initialization = Initialization::automatic;
  LayerNorm layer_norm = LayerNorm::none;
};

/// Whether LibTorch is needed to act with such a model, and to train it, whatever its spaces.
inline bool acts_with_torch(const ModelSettings& model) {
  return !model.convolutions.empty() || model.memory != Memory::none || !model.file.empty();
}
inline bool needs_torch(const ModelSettings& model) {
  return acts_with_torch(model) || model.shared_critic;
}

}  // namespace rollq
