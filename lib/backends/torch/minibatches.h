// The transitions of a step in tensors: drawn from the device's copy of replay, or sent by the
// host.
#pragma once

#include "lib/backends/torch/tower.h"
#include "lib/batch/replay_copy.h"
#include "lib/batch/transitions.h"

namespace rollq::nn {

/// Transitions, with a row for each. Masks and weights are undefined if there are none.
struct TensorTransitions {
  at::Tensor observations, later_observations;
  at::Tensor masks, later_masks;
  at::Tensor actions, rewards, discounts, weights;
};

/// Its tensors only change in place once the first minibatch is there, so a graph may hold `next`.
class Minibatches final : public ReplayCopy {
 public:
  Minibatches(const ReplayForm& form, const InputSpec& input, at::Device device);

  /// Null if the host draws.
  ReplayCopy* copy() { return form_.places > 0 ? this : nullptr; }

  /// Comes before each `next`, outside any graph, with what Replay::draw gave.
  void receive(const Transitions& drawn);

  TensorTransitions next() const;

  void clear() override;
  void write(const Columns& changes) override;
  void plan(std::int64_t minibatches, const RandomStream& random,
            const ObservationFilter& filter) override;

 private:
  TensorTransitions draw() const;
  const at::Tensor& held(std::string_view name) const { return held_.at(std::string(name)); }
  void send_filter(const ObservationFilter& filter);

  ReplayForm form_;
  InputSpec input_;
  at::Device device_;
  /// The columns of the ring, or those of the latest minibatch from the host.
  NamedTensors held_;
  /// i64[kMostPlanned, minibatch] of places, and i64[1]: the row that is next.
  at::Tensor planned_, cursor_;
  /// [4, inputs], and its rows: each element's mean, scale, and lower and upper limit.
  at::Tensor filter_;
  std::vector<at::Tensor> filter_rows_;
};

}  // namespace rollq::nn
