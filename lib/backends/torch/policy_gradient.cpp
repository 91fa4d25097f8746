#include "lib/backends/torch/policy_gradient.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <array>
#include <cmath>
#include <numbers>

namespace rollq::nn {
namespace {

ActionScores score_categorical(const at::Tensor& logits, const at::Tensor& choice) {
  const at::Tensor log_probs = logits.log_softmax(1);
  return {.log_prob = log_probs.gather(1, choice.to(at::kLong).unsqueeze(1)).squeeze(1),
          .entropy = -(log_probs.exp() * log_probs).sum(1)};
}

ActionScores score_gaussian(const at::Tensor& mean, const at::Tensor& log_std,
                            const at::Tensor& action) {
  const at::Tensor log_normalizer = log_std + 0.5 * std::log(2 * std::numbers::pi);
  const at::Tensor noise = (action - mean) / log_std.exp();
  return {.log_prob = -(0.5 * noise.square() + log_normalizer).sum(1),
          .entropy = (log_normalizer + 0.5).sum().expand({mean.size(0)})};
}

at::Tensor squared_value_errors(const at::Tensor& values, const Minibatch& rows, float clip) {
  at::Tensor squares = (values - rows.value_target).square();
  if (clip == 0) return squares;
  const at::Tensor clipped = values.clamp(rows.proximal_value - clip, rows.proximal_value + clip);
  const at::Tensor clipped_squares = (clipped - rows.value_target).square();
  return clipped_squares.where(clipped_squares > squares, squares);
}

/// `factors` are as Minibatch has them, in floats or in tensors.
template <class Factors>
LossSums sums_with(const PolicyGradientLoss& loss, const Factors& factors,
                   const ActionScores& scores, const at::Tensor& values, const Minibatch& rows) {
  const auto& clip = factors[0];
  const at::Tensor& log_prob = scores.log_prob;
  const at::Tensor& entropy = scores.entropy;
  const at::Tensor log_q = log_prob - rows.proximal_log_prob;
  const at::Tensor q = log_q.exp();
  const at::Tensor objective =
      loss.objective == PolicyGradientLoss::Objective::clipped
          ? (q * rows.advantage).minimum(q.clamp(1 - clip, 1 + clip) * rows.advantage)
          : log_prob * rows.advantage;
  const at::Tensor policy_loss = -rows.weight * objective;
  const at::Tensor value_loss =
      values.defined() ? squared_value_errors(values, rows, loss.value_clip) : at::zeros_like(q);
  const at::Tensor total =
      only_counted(policy_loss + factors[1] * value_loss - factors[2] * entropy, rows.counted)
          .sum();

  const c10::NoGradGuard no_gradient;
  const at::Tensor clipped = ((q - 1).abs() > clip).to(at::kFloat);
  return {.loss = total,
          .statistics = sum_rows({.policy_loss = policy_loss,
                                  .value_loss = value_loss,
                                  .entropy = entropy,
                                  .kl = q - 1 - log_q,
                                  .clip_fraction = clipped},
                                 rows.counted)};
}

}  // namespace

ActionScores score_actions(const Network& network, const at::Tensor& outputs,
                           const Minibatch& rows) {
  const ModelSpec& spec = network.spec();
  ActionScores scores;
  const auto add = [&](const ActionScores& part) {
    const bool first = !scores.log_prob.defined();
    scores.log_prob = first ? part.log_prob : scores.log_prob + part.log_prob;
    scores.entropy = first ? part.entropy : scores.entropy + part.entropy;
  };
  const bool mixed = spec.mask_size() > 0 && spec.gaussians() > 0;
  if (spec.mask_size() > 0) {
    scores.logits = mixed ? outputs.narrow(1, 0, spec.mask_size()) : outputs;
    if (rows.mask.defined())
      scores.logits = scores.logits.masked_fill(rows.mask == 0, kMaskedLogit);
  }
  if (spec.has_one_choice()) add(score_categorical(scores.logits, rows.action));
  std::int64_t first = 0;
  for (std::int64_t part = 0; part < std::ssize(spec.parts()); first += spec.parts()[part++].size) {
    add(score_categorical(scores.logits.narrow(1, first, spec.parts()[part].size),
                          rows.action.select(1, part)));
  }
  if (spec.gaussians() > 0) {
    scores.mean = mixed ? outputs.narrow(1, spec.mask_size(), spec.gaussians()) : outputs;
    add(score_gaussian(scores.mean, network.log_std(),
                       rows.action.narrow(1, std::ssize(spec.parts()), spec.gaussians())));
  }
  return scores;
}

LossSums policy_gradient_sums(const PolicyGradientLoss& loss, const ActionScores& scores,
                              const at::Tensor& values, const Minibatch& rows) {
  if (rows.factors.empty()) {
    return sums_with(loss, std::array{loss.clip, loss.value, loss.entropy}, scores, values, rows);
  }
  return sums_with(loss, rows.factors, scores, values, rows);
}

}  // namespace rollq::nn
