// A model's weights as tensors, and its forward pass.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "lib/backends/torch/script_model.h"
#include "lib/backends/torch/tower.h"
#include "lib/model/backend_choice.h"
#include "lib/model/model_spec.h"

namespace rollq::nn {

/// With a memory, rows are packed: the first row of each sequence, longest sequence first, then the
/// second row of each that has one, and so on. So there is no padding.
struct Inputs {
  /// [rows, inputs], of floats or bytes.
  at::Tensor observations;
  /// [sequences, memory_size]
  at::Tensor memory;
  /// i64 on the CPU: how many sequences reach each step.
  at::Tensor steps;
};

struct Outputs {
  /// [rows, last_width]
  at::Tensor actor;
  /// [rows]
  at::Tensor values;
  /// After each sequence's last row; whole only if all networks ran.
  at::Tensor memory;
};

struct Wanted {
  bool actor = true;
  bool values = true;
};

/// A flat tensor here holds one number for each weight, in the order of weight_layout.
at::Tensor zero_weights(const ModelSpec& spec, at::Device device);

class Network {
 public:
  /// Keeps its weights in `flat`.
  Network(const ModelSpec& spec, at::Tensor flat, Precision precision);

  const ModelSpec& spec() const { return spec_; }

  /// The weights. Changing them in place changes the network.
  const at::Tensor& flat() const { return flat_; }

  /// What autograd differentiates by, in their order in `flat`.
  const std::vector<at::Tensor>& parameters() const { return parameters_; }

  /// Flat. A weight that a user's model or loss does not use has a gradient of zero.
  at::Tensor gradient_of(const at::Tensor& loss) const;

  /// Gives values only if the model has a critic.
  Outputs forward(const Inputs& in, Wanted wanted = {}) const;

  /// [gaussians], if there are any.
  const at::Tensor& log_std() const { return log_std_; }

  /// A flat tensor of the columns `prefix` + each weight's name. Throws FormatError.
  at::Tensor flatten(const Columns& columns, const std::string& prefix = "") const;
  /// Its inverse, without a prefix.
  Columns unflatten(const at::Tensor& flat) const;

 private:
  ModelSpec spec_;
  /// The number type of the towers' inner layers.
  at::ScalarType type_;
  std::vector<WeightLayout> layout_;
  at::Tensor flat_;
  /// The weights' own elements, as the leaves that autograd differentiates by.
  std::vector<at::Tensor> parameters_;
  at::Tensor log_std_;
  Tower actor_;
  Tower critic_;
  std::unique_ptr<ScriptModel> script_;
};

}  // namespace rollq::nn
