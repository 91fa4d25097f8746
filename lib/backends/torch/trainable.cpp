#include "lib/backends/torch/trainable.h"

#include <c10/util/accumulate.h>

#include "lib/backends/torch/device.h"
#include "lib/model/trainer_checks.h"

namespace rollq::nn {
namespace {

/// A critic's weights are the last of a layout.
std::int64_t size_of_critic(const ModelSpec& spec) {
  std::int64_t size = 0;
  for (const auto& [name, shape] : weight_layout(spec)) {
    if (name.starts_with("critic.")) size += c10::multiply_integers(shape);
  }
  return size;
}

}  // namespace

Trainable::Trainable(const ModelSpec& spec, at::Device device, Precision precision)
    : Trainable(spec, zero_weights(spec, device),
                spec.distribution().has_target ? zero_weights(spec, device) : at::Tensor(),
                precision) {}

Trainable::Trainable(const ModelSpec& spec, const at::Tensor& weights, const at::Tensor& targets,
                     Precision precision)
    : online_(spec, weights, precision), adam_(weights, size_of_critic(spec)) {
  if (targets.defined()) target_.emplace(spec, targets, precision);
}

void Trainable::prepare(const AdamStep& step) {
  weights_on_host_.reset();
  adam_.prepare(step);
}

void Trainable::update_target(float rate) const {
  const at::Tensor& target = network(WeightSet::target).flat();
  rate == 1 ? target.copy_(online_.flat()) : target.lerp_(online_.flat(), rate);
}

void Trainable::send_for_weights(const AsyncReadback& readback) {
  weights_on_host_ = readback.bring_back(online_.flat());
}

Columns Trainable::weights() const {
  const at::Tensor& flat = weights_on_host_.defined() ? weights_on_host_ : online_.flat();
  return guarded([&] { return online_.unflatten(flat); });
}

Columns Trainable::save() const {
  Columns state = weights();
  guarded([&] {
    state.merge(online_.unflatten(adam_.mean), "adam.m.");
    state.merge(online_.unflatten(adam_.mean_square), "adam.v.");
    state.add<std::int64_t>("adam.steps", {1})[0] = adam_.steps();
    if (target_) state.merge(online_.unflatten(target_->flat()), kTargetPrefix);
  });
  return state;
}

void Trainable::load(const Columns& state) {
  guarded([&] {
    // All is read before anything changes, since reading may throw.
    const bool has_adam = !state.under("adam.").empty();
    const at::Tensor flat = online_.flatten(state);
    const at::Tensor target = target_ ? online_.flatten(state, target_prefix_in(state)) : flat;
    const at::Tensor mean = has_adam ? online_.flatten(state, "adam.m.") : flat.new_zeros({1});
    const at::Tensor mean_square = has_adam ? online_.flatten(state, "adam.v.") : mean;
    const std::int64_t steps = has_adam ? state.get<std::int64_t>("adam.steps", {1})[0] : 0;
    if (steps < 0) throw FormatError("adam.steps is negative in the saved optimizer");
    weights_on_host_.reset();
    online_.flat().copy_(flat);
    if (target_) target_->flat().copy_(target);
    adam_.mean.copy_(mean);
    adam_.mean_square.copy_(mean_square);
    adam_.set_steps(steps);
  });
}

}  // namespace rollq::nn
