#include "lib/model/scores.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/portable_math.h"

namespace rollq {
namespace {

void to_softmax(std::span<float> logits, std::size_t best) {
  const float highest = logits[best];
  float total = 0;
  for (float& logit : logits) {
    logit = logit == kMaskedLogit ? 0 : portable::exp(logit - highest);
    total += logit;
  }
  for (float& odds : logits) odds /= total;
}

void to_epsilon_greedy(std::span<float> values, std::size_t best, float exploration) {
  const float share = exploration / static_cast<float>(allowed_actions(values));
  for (float& value : values) value = value == kMaskedLogit ? 0 : share;
  values[best] += 1 - exploration;
}

}  // namespace

std::span<float> to_scores(const ModelSpec& spec, ByteView masks, std::span<float> last_layer) {
  const bool dueling = spec.head() == Head::dueling;
  if (!dueling && masks.empty()) return last_layer;
  const std::size_t width = spec.last_width();
  const std::size_t size = spec.score_size();
  const std::size_t mask_size = masks.empty() ? 0 : spec.mask_size();
  const std::size_t rows = last_layer.size() / width;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::uint8_t* mask = masks.empty() ? nullptr : masks.data() + row * mask_size;
    float* scores = &last_layer[row * size];
    if (dueling) {
      const float* given = &last_layer[row * width];
      const float offset =
          dueling_offset(given[size], size, mask, [&](std::size_t i) { return given[i]; });
      for (std::size_t i = 0; i < size; ++i) scores[i] = given[i] + offset;
    }
    for (std::size_t i = 0; i < mask_size; ++i) {
      if (mask[i] == 0) scores[i] = kMaskedLogit;
    }
  }
  return last_layer.first(rows * size);
}

std::size_t allowed_actions(std::span<const float> scores) {
  return scores.size() - std::ranges::count(scores, kMaskedLogit);
}

std::size_t best_action(std::span<const float> scores) {
  // An allowed action wins even where its value has sunk below kMaskedLogit.
  std::size_t best = 0;
  for (std::size_t i = 1; i < scores.size(); ++i) {
    if (scores[i] == kMaskedLogit) continue;
    if (scores[best] == kMaskedLogit || scores[i] > scores[best]) best = i;
  }
  return best;
}

void to_probabilities(const ModelSpec& spec, const Acting& acting, std::span<float> scores) {
  if (!spec.has_one_choice()) {
    throw InputError("only a policy with one discrete choice has a probability for each action");
  }
  const std::size_t size = spec.score_size();
  for (std::size_t first = 0; first < scores.size(); first += size) {
    const std::span<float> row = scores.subspan(first, size);
    if (acting.greedy || spec.has_action_values()) {
      to_epsilon_greedy(row, best_action(row), acting.greedy ? 0 : acting.exploration);
    } else {
      to_softmax(row, best_action(row));
    }
  }
}

}  // namespace rollq
