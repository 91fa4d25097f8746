#include "lib/backends/torch/adam.h"

#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>

namespace rollq::nn {
namespace {

/// The fused kernel gives a block of threads up to 65,536 elements of a tensor, so that a small
/// network in one piece would keep one multiprocessor busy. One launch takes up to 36 tensors.
std::int64_t piece_size(std::int64_t elements) {
  constexpr std::int64_t kUnit = 4096;
  constexpr std::int64_t kMostPieces = 32;
  return (elements / (kUnit * kMostPieces) + 1) * kUnit;
}

}  // namespace

AdamConstants adam_constants(const AdamStep& step) {
  return {step.max_gradient_norm, step.beta1, step.beta2, step.epsilon, step.weight_decay};
}

Adam::Adam(at::Tensor parameters, std::int64_t of_critic)
    : weights(std::move(parameters)),
      mean(at::zeros_like(weights)),
      mean_square(at::zeros_like(weights)),
      steps_on_device_(weights.new_zeros({})) {
  for (const std::int64_t elements : {weights.numel() - of_critic, of_critic}) {
    if (elements == 0) continue;
    const std::size_t first = sizes_.size();
    for (std::int64_t left = elements; left > 0; left -= sizes_.back()) {
      sizes_.push_back(std::min(left, piece_size(elements)));
    }
    groups_.push_back({first, sizes_.size() - first, weights.new_zeros({})});
  }
  weight_pieces_ = weights.split_with_sizes(sizes_);
  mean_pieces_ = mean.split_with_sizes(sizes_);
  square_pieces_ = mean_square.split_with_sizes(sizes_);
}

void Adam::set_steps(std::int64_t steps) {
  steps_ = steps;
  steps_on_device_.fill_(steps);
}

void Adam::prepare(const AdamStep& settings) {
  ++steps_;
  settings_ = settings;
  for (Group& group : groups_) {
    const float lr = group.first == 0 ? settings.lr : settings.of_critic().lr;
    if (std::exchange(group.lr_on_device, lr) != lr) group.lr.fill_(lr);
  }
}

at::Tensor Adam::step(const at::Tensor& gradient) const {
  at::Tensor norm = at::linalg_vector_norm(gradient);
  std::optional<at::Tensor> divisor;
  if (settings_.max_gradient_norm > 0) {
    divisor = norm.add(1e-6).div_(settings_.max_gradient_norm).clamp_min_(1);
  }
  steps_on_device_.add_(1);
  const std::vector<at::Tensor> pieces = gradient.split_with_sizes(sizes_);
  for (const Group& group : groups_) {
    const auto own = [&](at::TensorList all) { return all.slice(group.first, group.count); };
    at::_fused_adamw_(own(weight_pieces_), own(pieces), own(mean_pieces_), own(square_pieces_), {},
                      std::vector(group.count, steps_on_device_), group.lr, settings_.beta1,
                      settings_.beta2, settings_.weight_decay, settings_.epsilon, /*amsgrad=*/false,
                      /*maximize=*/false, divisor);
  }
  return norm;
}

}  // namespace rollq::nn
