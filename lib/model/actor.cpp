#include "lib/model/actor.h"

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr float kHalfLogTwoPi = 0.918938533F;

std::size_t likeliest(std::span<const float> logits, ByteView mask) {
  if (mask.empty()) return std::ranges::max_element(logits) - logits.begin();
  std::size_t best = logits.size();
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (mask[i] != 0 && (best == logits.size() || logits[i] > logits[best])) best = i;
  }
  if (best == logits.size()) throw Error("an action mask allows no action");
  return best;
}

/// Adds the choice's log-probability to `log_prob`.
std::int32_t choose_categorical(std::span<const float> logits, ByteView mask, RandomStream* random,
                                float& log_prob) {
  const std::size_t best = likeliest(logits, mask);
  const auto odds = [&](std::size_t i) {
    if (!mask.empty() && mask[i] == 0) return 0.0F;
    return i == best ? 1.0F : std::exp(logits[i] - logits[best]);
  };
  float total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) total += odds(i);

  // The likeliest action is tried first, which usually ends the search, and takes what rounding
  // leaves over, so that an impossible action is never drawn.
  std::size_t chosen = best;
  double left = random == nullptr ? -1 : random->uniform() * total - 1;
  for (std::size_t i = 0; left >= 0 && i < logits.size(); ++i) {
    if (i == best) continue;
    left -= odds(i);
    if (left < 0) chosen = i;
  }
  log_prob += logits[chosen] - logits[best] - std::log(total);
  return static_cast<std::int32_t>(chosen);
}

void choose_gaussian(std::span<const float> means, std::span<const float> log_std,
                     RandomStream* random, std::span<float> action, float& log_prob) {
  for (std::size_t i = 0; i < means.size(); ++i) {
    const float noise = random == nullptr ? 0 : static_cast<float>(random->normal());
    action[i] = means[i] + std::exp(log_std[i]) * noise;
    log_prob -= 0.5F * noise * noise + log_std[i] + kHalfLogTwoPi;
  }
}

}  // namespace

void choose_actions(const ModelSpec& spec, std::span<const float> outputs,
                    std::span<const float> log_std, const ActorInput& in, const ActorOutput& out) {
  const auto width = static_cast<std::size_t>(spec.outputs);
  const auto mask_size = static_cast<std::size_t>(spec.mask_size());
  const auto action_size = static_cast<std::size_t>(spec.action_size());
  for (std::size_t row = 0; row < out.log_probs.size(); ++row) {
    const auto output = outputs.subspan(row * width, width);
    RandomStream* stream = in.random.empty() ? nullptr : &in.random[row];
    float& log_prob = out.log_probs[row] = 0;
    const auto choose = [&](std::size_t first, std::size_t count) {
      const ByteView mask =
          in.masks.empty() ? ByteView() : in.masks.subspan(row * mask_size + first, count);
      return choose_categorical(output.subspan(first, count), mask, stream, log_prob);
    };
    if (spec.head == Head::categorical) {
      out.choices[row] = choose(0, width);
      continue;
    }
    const auto action = out.values.subspan(row * action_size, action_size);
    for (std::size_t part = 0, first = 0; part < spec.parts.size(); first += spec.parts[part++]) {
      action[part] = static_cast<float>(choose(first, spec.parts[part]));
    }
    choose_gaussian(output.subspan(mask_size), log_std, stream, action.subspan(spec.parts.size()),
                    log_prob);
  }
}

}  // namespace rollq
