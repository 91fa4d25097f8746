#include "lib/backends/torch/advantages.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <numeric>

#include "lib/backends/torch/device.h"
#include "lib/model/staged.h"

namespace rollq::nn {
namespace {

constexpr std::int64_t kNothingFollows = -1;

/// For each decision, the staged row that follows it: the next decision or a final observation.
std::vector<std::int64_t> next_rows_in(std::span<const RowSegment> segments) {
  std::vector<std::int64_t> next(segments.back().end);
  std::iota(next.begin(), next.end(), 1);
  std::int64_t next_final = std::ssize(next);
  for (const RowSegment& segment : segments) {
    next[segment.end - 1] =
        segment.ending == SegmentEnd::terminated ? kNothingFollows : next_final++;
  }
  return next;
}

std::int64_t longest_of(std::span<const RowSegment> segments) {
  std::size_t longest = 0;
  for (const RowSegment& segment : segments)
    longest = std::max(longest, segment.end - segment.begin);
  return static_cast<std::int64_t>(longest);
}

at::Tensor variance_of(const at::Tensor& x) { return (x - x.mean()).square().mean(); }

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

TensorAdvantages tensor_advantages(const AdvantageTargets& targets, const Predicted& predicted,
                                   at::Device device) {
  const AdvantageRule& rule = targets.rule;
  const std::int64_t count = std::ssize(targets.rewards);
  const at::Tensor rewards = send_copy(targets.rewards, device).to(at::kDouble);
  const at::Tensor behaviour = send_copy(targets.behaviour_log_probs, device);
  const at::Tensor next = send_copy<std::int64_t>(next_rows_in(targets.segments), device);
  const at::Tensor proximal = targets.stale ? predicted.log_probs : behaviour;
  const at::Tensor log_weights =
      (proximal - behaviour).clamp_max(std::log(kMaxImportanceWeight)).to(at::kDouble);
  at::Tensor weights = log_weights.exp();
  const at::Tensor lag_kl = (weights - 1 - log_weights).mean();

  const at::Tensor follows = next != kNothingFollows;
  const at::Tensor goes_on = (follows & (next < count)).to(at::kDouble);
  const bool has_critic = predicted.values.defined();
  at::Tensor values = rewards.new_zeros({count});
  at::Tensor errors = rewards;
  if (has_critic) {
    const at::Tensor all = predicted.values.to(at::kDouble);
    values = all.narrow(0, 0, count);
    errors = rewards + rule.gamma * all.index_select(0, next.clamp_min(0)) * follows - values;
  }

  const std::int64_t longest = longest_of(targets.segments);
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

  NamedTensors terms{{std::string(staged::kAdvantage), standardized(advantages).to(at::kFloat)}};
  if (!targets.recomputes) {
    terms[std::string(staged::kProximalLogProb)] = proximal;
    terms[std::string(staged::kWeight)] = weights.to(at::kFloat);
    if (has_critic)
      terms[std::string(staged::kProximalValue)] = predicted.values.narrow(0, 0, count);
  }
  at::Tensor explained = rewards.new_zeros({});
  if (has_critic) {
    const at::Tensor value_targets = values + corrections;
    terms[std::string(staged::kValueTarget)] = value_targets.to(at::kFloat);
    const at::Tensor whole = variance_of(value_targets.to(at::kFloat).to(at::kDouble));
    explained = (1 - variance_of(corrections) / whole).masked_fill(whole == 0, NAN);
  }
  return {terms, at::stack({lag_kl, weights.mean(), explained})};
}

}  // namespace rollq::nn
