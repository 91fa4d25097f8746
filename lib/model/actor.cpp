#include "lib/model/actor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "lib/core/error.h"
#include "lib/model/finite.h"
#include "lib/model/scores.h"
#include "lib/model/squashed.h"

namespace rollq {
namespace {

[[noreturn]] void refuse_empty_mask() { throw Error("an action mask allows no action"); }

std::size_t likeliest(std::span<const float> logits, ByteView mask) {
  if (mask.empty()) return std::ranges::max_element(logits) - logits.begin();
  std::size_t best = logits.size();
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (mask[i] != 0 && (best == logits.size() || logits[i] > logits[best])) best = i;
  }
  if (best == logits.size()) refuse_empty_mask();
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

std::int32_t choose_epsilon_greedy(std::span<const float> values, RandomStream* random,
                                   double exploration, float& log_prob) {
  const std::size_t allowed = allowed_actions(values);
  if (allowed == 0) refuse_empty_mask();
  const std::size_t best = best_action(values);
  std::size_t chosen = best;
  if (random == nullptr) {
    exploration = 0;
  } else if (random->uniform() < exploration) {
    std::uint32_t skipped = random->below(static_cast<std::uint32_t>(allowed));
    const auto is_drawn = [&](float value) { return value != kMaskedLogit && skipped-- == 0; };
    chosen = std::ranges::find_if(values, is_drawn) - values.begin();
  }
  const double share = exploration / static_cast<double>(allowed);
  // The probability does not depend on the values, and a broken model must still show in it.
  log_prob = all_finite(values)
                 ? static_cast<float>(std::log(chosen == best ? 1 - exploration + share : share))
                 : std::numeric_limits<float>::quiet_NaN();
  return static_cast<std::int32_t>(chosen);
}

/// Returns the action's log-density under the mixture of the policy and an even draw.
float choose_squashed(std::span<const float> scores, RandomStream* random, double exploration,
                      std::span<float> action) {
  const bool mixes = random != nullptr && exploration > 0;
  const bool evenly = mixes && random->uniform() < exploration;
  double log_prob = 0;
  for (std::size_t i = 0; i < action.size(); ++i) {
    const SquashedGaussian gaussian(scores[i], scores[action.size() + i]);
    double noise = 0;
    if (random != nullptr) {
      noise = evenly ? gaussian.noise_for(random->uniform(-1, 1)) : random->normal();
    }
    const SquashedDraw draw = gaussian.draw(noise);
    action[i] = static_cast<float>(draw.action);
    log_prob += draw.log_prob;
  }
  if (!mixes) return static_cast<float>(log_prob);
  const double own = std::log1p(-exploration) + log_prob;
  const double even =
      std::log(exploration) - static_cast<double>(action.size()) * std::numbers::ln2;
  return static_cast<float>(std::max(own, even) + std::log1p(std::exp(-std::abs(own - even))));
}

}  // namespace

void choose_actions(const ModelSpec& spec, std::span<float> outputs, std::span<const float> log_std,
                    const ActorInput& in, const ActorOutput& out) {
  if (spec.has_action_values() || !out.scores.empty()) outputs = to_scores(spec, in.masks, outputs);
  if (!out.scores.empty()) {
    if (out.scores.size() != outputs.size()) throw Error("the actor has no room for its scores");
    std::ranges::copy(outputs, out.scores.begin());
  }
  const auto width = static_cast<std::size_t>(spec.score_size());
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
      out.choices[row] = spec.has_action_values()
                             ? choose_epsilon_greedy(output, stream, in.exploration, log_prob)
                             : choose(0, width);
      continue;
    }
    const auto action = out.values.subspan(row * action_size, action_size);
    if (spec.readout == Readout::squashed) {
      log_prob = choose_squashed(output, stream, in.exploration, action);
      continue;
    }
    for (std::size_t part = 0, first = 0; part < spec.parts.size(); first += spec.parts[part++]) {
      action[part] = static_cast<float>(choose(first, spec.parts[part]));
    }
    choose_gaussian(output.subspan(mask_size), log_std, stream, action.subspan(spec.parts.size()),
                    log_prob);
  }
}

}  // namespace rollq
