#include "lib/backends/torch/action_values.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>

#include <limits>

namespace rollq::nn {
namespace {

at::Tensor dueling_values(const at::Tensor& last_layer, const at::Tensor& mask) {
  const std::int64_t choices = last_layer.size(1) - 1;
  const at::Tensor advantages = last_layer.narrow(1, 0, choices);
  const at::Tensor mean = mask.defined() ? advantages.masked_fill(mask == 0, 0).sum(1, true) /
                                               (mask != 0).sum(1, true).clamp_min(1)
                                         : advantages.mean(1, true);
  return advantages + (last_layer.narrow(1, choices, 1) - mean);
}

}  // namespace

at::Tensor scores_of(const ModelSpec& spec, const at::Tensor& last_layer, const at::Tensor& mask) {
  at::Tensor scores = spec.head() == Head::dueling ? dueling_values(last_layer, mask) : last_layer;
  if (!mask.defined()) return scores;
  const std::int64_t choices = spec.mask_size();
  const at::Tensor masked = scores.narrow(1, 0, choices).masked_fill(mask == 0, kMaskedLogit);
  return at::cat({masked, scores.narrow(1, choices, spec.gaussians())}, 1);
}

at::Tensor value_of_best(const at::Tensor& choosing, const at::Tensor& valuing) {
  // An allowed action wins even where its value has sunk below kMaskedLogit.
  const at::Tensor allowed =
      choosing.masked_fill(choosing == kMaskedLogit, -std::numeric_limits<float>::infinity());
  return valuing.gather(1, allowed.argmax(1, /*keepdim=*/true)).squeeze(1);
}

LossSums temporal_difference_sums(const TemporalDifferenceLoss& loss, const at::Tensor& values,
                                  const Minibatch& rows) {
  const auto weighted = [&](const at::Tensor& term) {
    return rows.weight.defined() ? rows.weight * term : term;
  };
  const at::Tensor value = values.gather(1, rows.action.to(at::kLong).unsqueeze(1)).squeeze(1);
  const at::Tensor error = value - rows.value_target;
  // Held still, this is Huber's derivative, and the product below has both its value and gradient.
  const at::Tensor limited = error.detach().clamp(-loss.huber, loss.huber);
  const at::Tensor value_loss = weighted(limited * (error - limited / 2));
  at::Tensor total = only_counted(value_loss, rows.counted).sum();
  at::Tensor gap;
  if (loss.conservative != 0) {
    gap = values.logsumexp(1) - value;
    total = total + loss.conservative * only_counted(weighted(gap), rows.counted).sum();
  }

  const c10::NoGradGuard no_gradient;
  return {.loss = total,
          .statistics = sum_rows({.value_loss = value_loss,
                                  .action_value = value,
                                  .conservative_gap = gap,
                                  .error_size = error.abs()},
                                 rows.counted),
          .errors = error.detach()};
}

}  // namespace rollq::nn
