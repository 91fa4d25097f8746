#include "lib/backends/torch/advantages.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include <cmath>

#include "lib/backends/torch/device.h"
#include "lib/model/staged.h"

namespace rollq::nn {
namespace {

/// The most decisions in a row that follow each other.
std::int64_t longest_segment(std::span<const std::int64_t> next_rows) {
  std::int64_t longest = 0;
  std::int64_t length = 0;
  for (std::int64_t row = 0; row < std::ssize(next_rows); ++row) {
    longest = std::max(longest, ++length);
    if (next_rows[row] != row + 1) length = 0;
  }
  return longest;
}

/// Element t is x[t + steps], or 0 past the end.
at::Tensor later_by(const at::Tensor& x, std::int64_t steps) {
  return at::cat({x.slice(0, steps), x.new_zeros({steps})});
}

/// Solves x[t] = terms[t] + carry[t] x[t + 1]. Each round doubles how far the sums reach, so a
/// segment of any length takes a few dozen kernels.
at::Tensor summed_backwards(at::Tensor terms, at::Tensor carry, std::int64_t longest) {
  for (std::int64_t reach = 1; reach < longest; reach *= 2) {
    terms = terms.addcmul(carry, later_by(terms, reach));
    carry = carry * later_by(carry, reach);
  }
  return terms;
}

at::Tensor standardized(const at::Tensor& x) {
  const at::Tensor centred = x - x.mean();
  return centred / (centred.square().mean().sqrt() + 1e-8);
}

}  // namespace

NamedTensors estimated_terms(const AdvantageRule& rule, const Outcomes& outcomes,
                             const Predicted& predicted, at::Device device) {
  const std::int64_t count = std::ssize(outcomes.rewards);
  const at::Tensor rewards = send_copy(outcomes.rewards, device).to(at::kDouble);
  const at::Tensor behaviour = send_copy(outcomes.behaviour_log_probs, device);
  const at::Tensor next = send_copy(outcomes.next_rows, device);
  const at::Tensor proximal = outcomes.stale ? predicted.log_probs : behaviour;
  at::Tensor weights =
      (proximal - behaviour).clamp_max(std::log(kMaxImportanceWeight)).exp().to(at::kDouble);

  const at::Tensor follows = next != Outcomes::kNothingFollows;
  const at::Tensor goes_on = (follows & (next < count)).to(at::kDouble);
  const bool has_critic = predicted.values.defined();
  at::Tensor values = rewards.new_zeros({count});
  at::Tensor errors = rewards;
  if (has_critic) {
    const at::Tensor all = predicted.values.to(at::kDouble);
    values = all.narrow(0, 0, count);
    errors = rewards + rule.gamma * all.index_select(0, next.clamp_min(0)) * follows - values;
  }

  const std::int64_t longest = longest_segment(outcomes.next_rows);
  const at::Tensor carry = goes_on * (rule.gamma * rule.lambda);
  at::Tensor corrections;
  at::Tensor advantages;
  if (rule.kind == AdvantageRule::Kind::vtrace) {
    const at::Tensor traces = weights.clamp_max(rule.max_trace);
    weights = weights.clamp_max(rule.max_ratio);
    corrections = summed_backwards(weights * errors, carry * traces, longest);
    advantages = errors + rule.gamma * goes_on * later_by(corrections, 1);
  } else {
    advantages = corrections = summed_backwards(errors, carry, longest);
  }

  NamedTensors terms{{std::string(staged::kProximalLogProb), proximal},
                     {std::string(staged::kWeight), weights.to(at::kFloat)},
                     {std::string(staged::kAdvantage), standardized(advantages).to(at::kFloat)}};
  if (has_critic) terms[std::string(staged::kValueTarget)] = (values + corrections).to(at::kFloat);
  return terms;
}

}  // namespace rollq::nn
