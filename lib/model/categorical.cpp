// Draws a choice from the softmax of its logits.
#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/portable_math.h"
#include "lib/model/distribution.h"

namespace rollq {
namespace {

std::size_t likeliest(std::span<const float> logits, ByteView mask) {
  if (mask.empty()) return std::ranges::max_element(logits) - logits.begin();
  std::size_t best = logits.size();
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (mask[i] != 0 && (best == logits.size() || logits[i] > logits[best])) best = i;
  }
  if (best == logits.size()) throw Error("an action mask allows no action");
  return best;
}

std::int32_t choose_categorical(const HeadInput& in, std::span<float> /*action*/, float& log_prob) {
  const std::span<const float> logits = in.scores;
  const ByteView mask = in.mask;
  const std::size_t best = likeliest(logits, mask);
  const auto odds = [&](std::size_t i) {
    if (!mask.empty() && mask[i] == 0) return 0.0F;
    return i == best ? 1.0F : portable::exp(logits[i] - logits[best]);
  };
  float total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) total += odds(i);

  // The likeliest action is tried first, which usually ends the search, and takes what rounding
  // leaves over, so that an impossible action is never drawn.
  std::size_t chosen = best;
  double left = in.random == nullptr ? -1 : in.random->uniform() * total - 1;
  for (std::size_t i = 0; left >= 0 && i < logits.size(); ++i) {
    if (i == best) continue;
    left -= odds(i);
    if (left < 0) chosen = i;
  }
  log_prob += logits[chosen] - logits[best] - portable::log(total);
  return static_cast<std::int32_t>(chosen);
}

}  // namespace

const Distribution kCategorical{
    .is_discrete = true, .has_log_probs = true, .choose = choose_categorical};

}  // namespace rollq
