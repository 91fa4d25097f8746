#include "lib/backends/torch/adam.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

/// The elements of Adam::numbers_.
struct AdamNumber {
  enum : std::uint8_t { limit, mean_rate, square_rate, unbias, epsilon, rate, count };
};

}  // namespace

Adam::Adam(at::Tensor parameters)
    : weights(std::move(parameters)),
      mean(at::zeros_like(weights)),
      mean_square(at::zeros_like(weights)),
      numbers_(weights.new_empty({AdamNumber::count})) {}

void Adam::prepare(const AdamStep& settings) {
  ++steps;
  const auto unbiased = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(steps)); };
  std::vector<float> numbers(AdamNumber::count);
  numbers[AdamNumber::limit] =
      settings.max_gradient_norm > 0 ? settings.max_gradient_norm : INFINITY;
  numbers[AdamNumber::mean_rate] = 1 - settings.beta1;
  numbers[AdamNumber::square_rate] = 1 - settings.beta2;
  numbers[AdamNumber::unbias] = static_cast<float>(1 / std::sqrt(unbiased(settings.beta2)));
  numbers[AdamNumber::epsilon] = settings.epsilon;
  numbers[AdamNumber::rate] = static_cast<float>(-settings.lr / unbiased(settings.beta1));
  overwrite(numbers_, numbers);
}

at::Tensor Adam::step(const at::Tensor& gradient) const {
  const std::vector<at::Tensor> number = numbers_.unbind();
  at::Tensor norm = gradient.square().sum().sqrt();
  const at::Tensor limited = gradient * (number[AdamNumber::limit] / (norm + 1e-6)).clamp_max(1);
  mean.lerp_(limited, number[AdamNumber::mean_rate]);
  mean_square.lerp_(limited.square(), number[AdamNumber::square_rate]);
  weights.addcdiv_(
      mean * number[AdamNumber::rate],
      number[AdamNumber::epsilon].addcmul(mean_square.sqrt(), number[AdamNumber::unbias]));
  return norm;
}

}  // namespace rollq::nn
