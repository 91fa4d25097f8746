#include "lib/algorithms/torch/actor_critic_in_tensors.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include "lib/backends/torch/device.h"
#include "lib/backends/torch/random_streams.h"
#include "lib/model/staged.h"

namespace rollq::nn {

ActorCriticInTensors::ActorCriticInTensors(const ActorCriticParts& parts, std::int64_t noise_sets,
                                           std::vector<std::string> actor_metrics)
    : parts_(parts),
      device_(open_device(parts.backend)),
      actor_(parts.actor, device_, parts.backend.precision),
      critics_(parts.critic, device_, parts.backend.precision),
      readback_(device_),
      minibatches_(parts.replay, parts.actor.input(), device_),
      noise_(at::zeros(
          {ReplayCopy::kMostPlanned, noise_sets, parts.replay.minibatch, parts.actor.outputs()},
          at::device(device_).dtype(at::kFloat))),
      noise_cursor_(noise_.new_zeros({1}, at::kLong)),
      actor_metrics_(std::move(actor_metrics)),
      critic_sums_(noise_.new_zeros({3}, at::kDouble)),
      actor_sums_(critic_sums_.new_zeros({std::ssize(actor_metrics_)})),
      graphs_{graph_of(/*with_actor=*/false), graph_of(/*with_actor=*/true)} {}

FixedWork ActorCriticInTensors::graph_of(bool with_actor) {
  return as_graph(parts_.backend, device_, [this, with_actor] {
    const at::Tensor noise = noise_.index_select(0, noise_cursor_).squeeze(0);
    noise_cursor_.add_(1);
    return std::vector{learn(minibatches_.next(), noise, with_actor)};
  });
}

/// Plans start at the same steps wherever a run was resumed, so that rounding cannot differ.
void ActorCriticInTensors::plan_noise(std::int64_t number) {
  const std::int64_t row = number % ReplayCopy::kMostPlanned;
  if (std::exchange(next_number_, number + 1) != number || row == 0) noise_cursor_.fill_(row);
  if (std::exchange(first_planned_, number - row) == number - row) return;
  std::vector<std::uint64_t> keys(ReplayCopy::kMostPlanned);
  for (std::int64_t next = first_planned_; std::uint64_t& key : keys) {
    key = noise_key(parts_.seed, next++);
  }
  noise_.copy_(normal_draws(keys, noise_[0].numel(), device_).view(noise_.sizes()));
}

void ActorCriticInTensors::step(const GradientStep& step) {
  guarded([&] {
    readback_.begin();
    minibatches_.receive(step.drawn);
    plan_noise(step.number);
    const bool with_actor = is_step_of_actor(step);
    for (const std::size_t which : {0, 1}) critics_[which].prepare(step.adam.of_critic());
    if (with_actor) actor_.prepare(step.adam);
    ++steps_;
    actor_steps_ += with_actor ? 1 : 0;
    const at::Tensor errors = graphs_.at(with_actor ? 1 : 0)().front();
    if (step.errors.empty()) return;
    readback_.deliver(errors.abs().mean(0), step.errors);
    readback_.wait();
  });
}

at::Tensor ActorCriticInTensors::pairs_of(const at::Tensor& observations,
                                          const at::Tensor& actions) {
  const bool is_bytes = observations.scalar_type() == at::kByte;
  return at::cat({is_bytes ? observations.to(at::kFloat).mul_(kByteScale) : observations, actions},
                 1);
}

at::Tensor ActorCriticInTensors::train_critics(const TensorTransitions& rows,
                                               const at::Tensor& later) {
  const at::Tensor values = critics_(pairs_of(rows.observations, rows.actions));
  const c10::NoGradGuard no_gradient;
  at::Tensor errors = values - rows.rewards.addcmul(rows.discounts, later);
  const at::Tensor weighted = rows.weights.defined() ? errors * rows.weights : errors;
  const at::Tensor norms = critics_.descend(values, weighted / parts_.replay.minibatch);
  critic_sums_.add_(at::stack({(weighted * errors).mean(), values.mean(), norms}));
  return errors;
}

void ActorCriticInTensors::add_actor_metrics(at::TensorList numbers) {
  const c10::NoGradGuard no_gradient;
  actor_sums_.add_(at::stack(numbers));
}

Metrics ActorCriticInTensors::take_metrics() {
  return guarded([&] {
    for (Trainable* network : {&actor_, &critics_[0], &critics_[1]}) {
      network->send_for_weights(readback_);
    }
    const at::Tensor sums = readback_.bring_back(at::cat({critic_sums_, actor_sums_}));
    critic_sums_.zero_();
    actor_sums_.zero_();
    readback_.wait();
    const auto* sum = sums.data_ptr<double>();
    const auto steps = static_cast<double>(std::exchange(steps_, 0));
    Metrics metrics{{"value_loss", sum[0] / 2 / steps},
                    {"action_value", sum[1] / steps},
                    {"critic_gradient_norm", sum[2] / 2 / steps}};
    const auto actor_steps = static_cast<double>(std::exchange(actor_steps_, 0));
    for (std::size_t i = 0; actor_steps > 0 && i < actor_metrics_.size(); ++i) {
      metrics[actor_metrics_[i]] = sum[3 + i] / actor_steps;
    }
    return metrics;
  });
}

}  // namespace rollq::nn
