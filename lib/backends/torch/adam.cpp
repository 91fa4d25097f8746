#include "lib/backends/torch/adam.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

/// The elements of Adam::numbers_.
struct AdamNumber {
  /// `rate` and `kept` are each followed by the critic's.
  enum : std::uint8_t {
    limit,
    mean_rate,
    square_rate,
    unbias,
    epsilon,
    rate,
    kept = rate + 2,
    count = kept + 2
  };
};

}  // namespace

Adam::Adam(at::Tensor parameters, std::int64_t of_critic)
    : weights(std::move(parameters)),
      mean(at::zeros_like(weights)),
      mean_square(at::zeros_like(weights)),
      numbers_(weights.new_empty({AdamNumber::count})),
      of_critic_(of_critic) {}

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
  for (const int part : {0, 1}) {
    const float lr = part == 0 ? settings.lr : settings.of_critic().lr;
    numbers[AdamNumber::rate + part] = static_cast<float>(-lr / unbiased(settings.beta1));
    numbers[AdamNumber::kept + part] = 1 - lr * settings.weight_decay;
  }
  overwrite(numbers_, numbers);
}

at::Tensor Adam::step(const at::Tensor& gradient) const {
  const std::vector<at::Tensor> number = numbers_.unbind();
  at::Tensor norm = gradient.square().sum().sqrt();
  const at::Tensor limited = gradient * (number[AdamNumber::limit] / (norm + 1e-6)).clamp_max(1);
  mean.lerp_(limited, number[AdamNumber::mean_rate]);
  mean_square.lerp_(limited.square(), number[AdamNumber::square_rate]);
  const at::Tensor scale =
      number[AdamNumber::epsilon].addcmul(mean_square.sqrt(), number[AdamNumber::unbias]);
  const auto move = [&](int part, std::int64_t begin, std::int64_t end) {
    weights.slice(0, begin, end)
        .mul_(number[AdamNumber::kept + part])
        .addcdiv_(mean.slice(0, begin, end) * number[AdamNumber::rate + part],
                  scale.slice(0, begin, end));
  };
  const std::int64_t of_actor = weights.numel() - of_critic_;
  move(0, 0, of_actor);
  if (of_critic_ > 0) move(1, of_actor, weights.numel());
  return norm;
}

}  // namespace rollq::nn
