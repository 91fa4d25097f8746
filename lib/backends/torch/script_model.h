// A user's TorchScript module as the actor.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/jit/api/module.h>

#include "lib/backends/torch/tower.h"
#include "lib/model/state_dict.h"

namespace rollq::nn {

/// Observations as a user's model or loss gets them: floats, in the shape of their space, with
/// stacked frames along the first dimension of each.
at::Tensor shaped_observations(const ModelSpec& spec, const at::Tensor& observations);

/// Each call throws InputError, naming the file and any line of the user's.
class ScriptModel {
 public:
  struct Result {
    at::Tensor outputs;
    /// Undefined if the module gives none.
    at::Tensor values;
  };

  ScriptModel(const ModelSpec& spec, at::Device device);

  /// The parameters that learn, under their names as weights. One that two layers share is there
  /// once.
  std::vector<std::pair<std::string, at::Tensor>> parameters() const;

  /// With those that are frozen and the buffers, and a shared one under each of its names.
  StateDict state_dict() const;

  Result forward(const at::Tensor& observations) const;

 private:
  const ModelSpec& spec_;
  torch::jit::Module module_;
};

}  // namespace rollq::nn
