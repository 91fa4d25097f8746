#include "lib/backends/fused/adam.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "lib/core/error.h"
#include "lib/core/portable_math.h"

namespace rollq::fused {
namespace {

AdamFactors factors_for(const AdamStep& step, std::int64_t number, double norm) {
  const auto unbiased = [&](double beta) {
    return 1 - portable::pow(beta, static_cast<double>(number));
  };
  const double room = step.max_gradient_norm / (norm + 1e-6);
  const bool unlimited = step.max_gradient_norm <= 0 || room > 1;
  return {.gradient_scale = unlimited ? 1 : static_cast<float>(room),
          .beta1 = step.beta1,
          .beta2 = step.beta2,
          .step_size = static_cast<float>(step.lr / unbiased(step.beta1)),
          .root_scale = static_cast<float>(1 / std::sqrt(unbiased(step.beta2))),
          // With none, the padding would become 0 / 0.
          .epsilon = std::max(step.epsilon, std::numeric_limits<float>::min())};
}

}  // namespace

Adam::Adam(const Layout& layout, const Columns& state)
    : layout_(&layout), mean_(layout.size()), mean_square_(layout.size()) {
  if (state.under("adam.").empty()) return;
  layout.pack(state, mean_, "adam.m.");
  layout.pack(state, mean_square_, "adam.v.");
  steps_ = state.get<std::int64_t>("adam.steps", {1})[0];
  if (steps_ < 0) throw FormatError("adam.steps is negative in the saved optimizer");
}

void Adam::apply(const Backpropagation& gradient, const AdamStep& step, Floats& weights) {
  ++steps_;
  // These are indexed by network: the actor, then the critic.
  const std::array steps{step, step.of_critic()};
  const AdamFactors of_actor = factors_for(step, steps_, gradient.norm());
  const std::array factors{
      of_actor, step.critic_lr ? factors_for(steps[1], steps_, gradient.norm()) : of_actor};
  gradient.for_blocks(gradient.blocks().size(), [&](std::size_t block) {
    const auto [network, first, size] = gradient.blocks()[block];
    if (step.weight_decay > 0) {
      const float kept = 1 - steps.at(network).lr * step.weight_decay;
      for (float& weight : std::span(&weights[first], size)) weight *= kept;
    }
    layout_->kernels().adam(
        factors.at(network),
        {&weights[first], &mean_[first], &mean_square_[first], gradient.values() + first}, size);
  });
}

Columns Adam::save() const {
  Columns state;
  state.merge(layout_->unpack(mean_.data()), "adam.m.");
  state.merge(layout_->unpack(mean_square_.data()), "adam.v.");
  state.add<std::int64_t>("adam.steps", {1})[0] = steps_;
  return state;
}

}  // namespace rollq::fused
