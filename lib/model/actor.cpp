#include "lib/model/actor.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/model/scores.h"

namespace rollq {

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
  std::ranges::fill(out.log_probs, 0.0F);
  // Each row has its own random stream, so the heads may take turns over all rows.
  std::size_t first_score = 0;
  std::size_t first_element = 0;
  for (const HeadSpec& head : spec.heads) {
    const Distribution& distribution = distribution_of(head.kind);
    const std::size_t scores = static_cast<std::size_t>(head.size) * distribution.scores_each;
    const std::size_t elements = distribution.is_discrete ? 1 : head.size;
    const bool is_masked = distribution.is_discrete && !in.masks.empty();
    for (std::size_t row = 0; row < out.log_probs.size(); ++row) {
      const HeadInput input{
          outputs.subspan(row * width + first_score, scores),
          is_masked ? in.masks.subspan(row * mask_size + first_score, scores) : ByteView(), log_std,
          in.random.empty() ? nullptr : &in.random[row], in.exploration};
      if (action_size == 0) {
        out.choices[row] = distribution.choose(input, {}, out.log_probs[row]);
        continue;
      }
      const auto action = out.values.subspan(row * action_size + first_element, elements);
      const std::int32_t choice = distribution.choose(input, action, out.log_probs[row]);
      if (distribution.is_discrete) action.front() = static_cast<float>(choice);
    }
    first_score += scores;
    first_element += elements;
  }
}

}  // namespace rollq
