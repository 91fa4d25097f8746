// A user's loss(batch, out) and postprocess(episode), compiled from TorchScript text.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>

#include "lib/backends/torch/tower.h"

namespace torch::jit {
struct CompilationUnit;
}

namespace rollq::nn {

/// Each call throws InputError with the user's file and line. `seed` decides random numbers.
class UserLoss {
 public:
  explicit UserLoss(Script script);

  const Script& script() const { return script_; }
  bool has_loss() const;
  bool has_postprocess() const;

  /// Tensors of no dimensions. The one named "loss" has a gradient.
  NamedTensors loss(const NamedTensors& batch, const NamedTensors& out, std::uint64_t seed) const;

  NamedTensors postprocess(const NamedTensors& episode, std::uint64_t seed) const;

 private:
  c10::IValue call(const char* function, std::initializer_list<const NamedTensors*> arguments,
                   std::uint64_t seed) const;

  Script script_;
  std::shared_ptr<torch::jit::CompilationUnit> unit_;
};

}  // namespace rollq::nn
