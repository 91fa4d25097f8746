// A network with its optimizer and any target weights: the unit that updates in tensors are made
// of.
//
// Such an update calls `prepare` on each Trainable, and sends its inputs into tensors that it
// keeps. The rest is FixedWork, which computes losses with autograd and calls `minimize`.
#pragma once

#include <optional>

#include "lib/backends/torch/adam.h"
#include "lib/backends/torch/async_readback.h"
#include "lib/backends/torch/network.h"

namespace rollq::nn {

/// Its tensors only change in place, so a CUDA graph stays valid across `load`.
class Trainable final : public Checkpointable {
 public:
  Trainable(const ModelSpec& spec, at::Device device, Precision precision);
  /// Keeps its weights, and any target weights, in these flat tensors.
  Trainable(const ModelSpec& spec, const at::Tensor& weights, const at::Tensor& targets,
            Precision precision);

  const Network& network(WeightSet set = WeightSet::current) const {
    return set == WeightSet::target ? target_.value() : online_;
  }

  /// The last layer's numbers for rows of floats.
  at::Tensor operator()(const at::Tensor& rows, WeightSet set = WeightSet::current) const {
    return network(set).forward({rows}, {.values = false}).actor;
  }

  /// Must come before each of the next two, outside any graph.
  void prepare(const AdamStep& step);

  /// Each takes a step of Adam, and returns the gradient's norm before its limit. The first limits
  /// `gradient` in place.
  at::Tensor apply(const at::Tensor& gradient) const { return adam_.step(gradient); }
  at::Tensor minimize(const at::Tensor& loss) const { return apply(online_.gradient_of(loss)); }

  void update_target(float rate) const;

  std::int64_t steps() const { return adam_.steps(); }

  /// Lets `weights` answer without a wait of its own, once `readback` has waited.
  void send_for_weights(const AsyncReadback& readback);

  Columns weights() const override;
  Columns save() const override;
  void load(const Columns& state) override;

 private:
  Network online_;
  std::optional<Network> target_;
  Adam adam_;
  /// Undefined if the weights have changed since they were brought back.
  at::Tensor weights_on_host_;
};

}  // namespace rollq::nn
