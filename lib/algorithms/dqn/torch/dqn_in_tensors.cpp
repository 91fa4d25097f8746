// The step of q_update.h with autograd. On a GPU it is one CUDA graph, targets and all.
#include <ATen/TensorOperators.h>
#include <c10/core/GradMode.h>

#include "lib/algorithms/q_update.h"
#include "lib/backends/torch/action_values.h"
#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/minibatches.h"
#include "lib/backends/torch/trainable.h"

namespace rollq::nn {
namespace {

class DqnInTensors final : public QUpdate {
 public:
  DqnInTensors(const QParts& parts, const ReplayForm& replay)
      : parts_(parts),
        minibatch_(replay.minibatch),
        device_(open_device(parts.backend)),
        network_(parts.model, device_, parts.backend.precision),
        minibatches_(replay, parts.model.input(), device_),
        readback_(device_),
        totals_(device_),
        graph_(as_graph(parts.backend, device_, [this] { return std::vector{learn()}; })) {}

  Checkpointable& network() override { return network_; }
  ReplayCopy* replay_copy() override { return minibatches_.copy(); }

  void step(const Transitions& drawn, const AdamStep& adam, std::span<float> errors) override {
    guarded([&] {
      readback_.begin();
      minibatches_.receive(drawn);
      network_.prepare(adam);
      totals_.count_rows(minibatch_);
      totals_.count_step();
      const at::Tensor found = graph_().front();
      if (errors.empty()) return;
      readback_.deliver(found, errors);
      readback_.wait();
    });
  }

  void copy_to_target() override {
    guarded([&] { network_.update_target(1); });
  }

  TrainerMetrics take_metrics() override {
    return guarded([&] {
      network_.send_for_weights(readback_);
      const at::Tensor means = readback_.bring_back(totals_.take_means());
      readback_.wait();
      return TrainerMetrics{Totals::statistics_in(means)};
    });
  }

 private:
  at::Tensor value_targets(const TensorTransitions& rows) const {
    const c10::NoGradGuard no_gradient;
    const auto later_scores = [&](WeightSet set) {
      return scores_of(parts_.model, network_(rows.later_observations, set), rows.later_masks);
    };
    const at::Tensor valuing = later_scores(WeightSet::target);
    const bool is_double = parts_.choosing == WeightSet::current;
    return rows.rewards.addcmul(
        rows.discounts,
        value_of_best(is_double ? later_scores(parts_.choosing) : valuing, valuing));
  }

  /// Returns the TD errors.
  at::Tensor learn() {
    const TensorTransitions rows = minibatches_.next();
    const Minibatch terms{
        .action = rows.actions, .weight = rows.weights, .value_target = value_targets(rows)};
    const LossSums sums = temporal_difference_sums(
        parts_.loss, scores_of(parts_.model, network_(rows.observations), rows.masks), terms);
    totals_.add_sums(sums.statistics);
    totals_.add_norm(network_.apply(network_.network().gradient_of(sums.loss).div_(minibatch_)));
    return sums.errors;
  }

  QParts parts_;
  std::int64_t minibatch_;
  at::Device device_;
  Trainable network_;
  Minibatches minibatches_;
  AsyncReadback readback_;
  Totals totals_;
  FixedWork graph_;
};

std::unique_ptr<QUpdate> dqn_in_tensors(const QParts& parts, const ReplayForm& replay) {
  return guarded([&] { return std::make_unique<DqnInTensors>(parts, replay); });
}

}  // namespace
}  // namespace rollq::nn

extern "C" [[gnu::visibility("default")]] const rollq::DqnUpdateMaker kRollqDqnInTensors =
    rollq::nn::dqn_in_tensors;
