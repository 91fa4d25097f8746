// The [model] table of a job file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/model/model_spec.h"

namespace rollq {

enum class FilterKind : std::uint8_t { none, mean_std };

/// The value "auto" of `convolutions`: each image gets those that suit its size.
inline const std::vector<Convolution> kAutoConvolutions{Convolution()};

/// [model.inputs.NAME]: the encoder of one member. What is not set has its default.
struct EncoderSettings {
  std::optional<std::vector<Convolution>> convolutions;
  std::optional<std::vector<int>> hidden;
};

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
  /// Each is "file.py:name" with an absolute path, "module:name" or empty, with a JSON object.
  std::string module;
  std::string params = "{}";
  std::string critic_module;
  std::string critic_params = "{}";
  /// Absolute paths of what that code reads.
  std::vector<std::string> files;
  /// Unless it is set, a critic of its own has the layers of `hidden`.
  std::optional<std::vector<int>> critic_hidden;
  Initialization initialization = Initialization::automatic;
  LayerNorm layer_norm = LayerNorm::none;
  /// By the member's path, such as "sensors.camera".
  std::map<std::string, EncoderSettings> inputs;
  /// The member of a Dict that only the critic sees; empty for none.
  std::string critic_input;
};

/// Whether LibTorch is needed to act with such a model, and to train it, whatever its spaces.
inline bool acts_with_torch(const ModelSettings& model) {
  return !model.convolutions.empty() || model.memory != Memory::none || !model.file.empty() ||
         !model.inputs.empty() || !model.critic_input.empty();
}
inline bool needs_torch(const ModelSettings& model) {
  return acts_with_torch(model) || model.shared_critic;
}

}  // namespace rollq
