#include "lib/backends/torch/adam.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "lib/backends/torch/device.h"
#include "lib/core/error.h"

namespace rollq::nn {

Adam::Adam(const Network& network, const Columns& state) {
  if (state.under("adam.").empty()) {
    mean_ = at::zeros_like(network.flat());
    mean_square_ = at::zeros_like(network.flat());
    return;
  }
  mean_ = network.flatten(state, "adam.m.");
  mean_square_ = network.flatten(state, "adam.v.");
  steps_ = state.get<std::int64_t>("adam.steps", {1})[0];
  if (steps_ < 0) throw FormatError("adam.steps is negative in the saved optimizer");
}

double Adam::unbiased(double beta) const { return 1 - std::pow(beta, static_cast<double>(steps_)); }

at::Tensor Adam::apply(const at::Tensor& weights, at::Tensor gradient, const AdamStep& step) {
  at::Tensor norm = gradient.square().sum().sqrt();
  if (step.max_gradient_norm > 0) {
    gradient = gradient * (step.max_gradient_norm / (norm + 1e-6)).clamp_max(1);
  }
  ++steps_;
  mean_.lerp_(gradient, 1 - step.beta1);
  mean_square_.mul_(step.beta2).addcmul_(gradient, gradient, 1 - step.beta2);
  const at::Tensor scale = mean_square_.sqrt() / std::sqrt(unbiased(step.beta2)) + step.epsilon;
  weights.addcdiv_(mean_, scale, -step.lr / unbiased(step.beta1));
  return norm;
}

at::Tensor Adam::replay(const at::Tensor& weights, const at::Tensor& gradient,
                        const AdamStep& step) {
  enum Number : std::uint8_t { limit, mean_rate, square_rate, unbias, epsilon, rate, count };
  if (!graphed_) {
    gradient_ = at::zeros_like(weights);
    numbers_ = weights.new_empty({count});
    graphed_ = as_graph(weights.device(), [weights, raw = gradient_, numbers = numbers_,
                                           mean = mean_, mean_square = mean_square_] {
      const std::vector<at::Tensor> number = numbers.unbind();
      const at::Tensor norm = raw.square().sum().sqrt();
      const at::Tensor limited = raw * (number[limit] / (norm + 1e-6)).clamp_max(1);
      mean.lerp_(limited, number[mean_rate]);
      mean_square.lerp_(limited.square(), number[square_rate]);
      weights.addcdiv_(mean * number[rate],
                       number[epsilon].addcmul(mean_square.sqrt(), number[unbias]));
      return std::vector{norm};
    });
  }
  ++steps_;
  std::vector<float> numbers(count);
  numbers[limit] = step.max_gradient_norm > 0 ? step.max_gradient_norm : INFINITY;
  numbers[mean_rate] = 1 - step.beta1;
  numbers[square_rate] = 1 - step.beta2;
  numbers[unbias] = static_cast<float>(1 / std::sqrt(unbiased(step.beta2)));
  numbers[epsilon] = step.epsilon;
  numbers[rate] = static_cast<float>(-step.lr / unbiased(step.beta1));
  overwrite(numbers_, numbers);
  gradient_.copy_(gradient);
  return graphed_().front();
}

Columns Adam::save(const Network& network) const {
  Columns state;
  state.merge(network.unflatten(mean_), "adam.m.");
  state.merge(network.unflatten(mean_square_), "adam.v.");
  state.add<std::int64_t>("adam.steps", {1})[0] = steps_;
  return state;
}

}  // namespace rollq::nn
