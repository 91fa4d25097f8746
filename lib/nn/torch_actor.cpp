#include <ATen/ops/tensor.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <vector>

#include "lib/nn/device.h"
#include "lib/nn/models.h"
#include "lib/nn/network.h"

namespace rollq::nn {
namespace {

class TorchActor final : public Actor {
 public:
  TorchActor(const ModelSpec& spec, at::Device device) : device_(device), network_(spec, device) {}

  void load(const Columns& weights) override {
    guarded([&] { network_.flat().copy_(network_.flatten(weights)); });
    if (network_.spec().log_std_size() > 0) {
      const auto log_std = weights.get<float>("actor.log_std");
      log_std_.assign(log_std.begin(), log_std.end());
    }
  }

  void act(const ActorInput& in, const ActorOutput& out) override {
    const ModelSpec& spec = network_.spec();
    const std::int64_t rows = std::ssize(out.log_probs);
    if (rows == 0) return;
    outputs_.resize(static_cast<std::size_t>(rows * spec.last_width()));
    guarded([&] {
      const c10::NoGradGuard no_gradient;
      Inputs inputs{spec.bytes ? sent(in.bytes, rows, spec.inputs)
                               : sent(in.observations, rows, spec.inputs)};
      if (spec.memory != Memory::none) {
        inputs.memory = sent(in.memory, rows, spec.memory_size());
        inputs.steps = at::tensor(rows);
      }
      const Outputs outputs = network_.forward(inputs);
      fetch(outputs.actor, outputs_);
      if (spec.memory == Memory::none) return;
      if (out.memory.size() != in.memory.size())
        throw Error("the actor has no room for its memory");
      fetch(outputs.memory, out.memory);
    });
    choose_actions(spec, outputs_, log_std_, in, out);
  }

 private:
  /// Copied on a CPU too: MKL's rounding depends on alignment, which the caller's span may lack.
  template <class T>
  at::Tensor sent(std::span<const T> values, std::int64_t rows, std::int64_t width) const {
    if (std::ssize(values) != rows * width) {
      throw Error("the actor was given " + std::to_string(values.size()) + " numbers for " +
                  std::to_string(rows) + " rows of " + std::to_string(width));
    }
    const at::Tensor buffer = host_buffer({rows, width}, scalar_type_of(dtype_of<T>()), device_);
    std::ranges::copy(values, buffer.data_ptr<T>());
    return send(buffer, device_);
  }

  at::Device device_;
  Network network_;
  std::vector<float> log_std_;
  std::vector<float> outputs_;
};

}  // namespace

std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice) {
  return guarded(
      [&] { return std::make_unique<TorchActor>(acting_model(spec), open_device(choice)); });
}

}  // namespace rollq::nn
