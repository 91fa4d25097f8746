// Chooses epsilon-greedily among action values.
#include <algorithm>
#include <limits>

#include "lib/core/error.h"
#include "lib/core/portable_math.h"
#include "lib/model/finite.h"
#include "lib/model/scores.h"

namespace rollq {
namespace {

std::int32_t choose_epsilon_greedy(const HeadInput& in, std::span<float> /*action*/,
                                   float& log_prob) {
  const std::span<const float> values = in.scores;
  const double exploration = in.random == nullptr ? 0 : in.exploration;
  const std::size_t allowed = allowed_actions(values);
  if (allowed == 0) throw Error("an action mask allows no action");
  const std::size_t best = best_action(values);
  std::size_t chosen = best;
  if (in.random != nullptr && in.random->uniform() < exploration) {
    std::uint32_t skipped = in.random->below(static_cast<std::uint32_t>(allowed));
    const auto is_drawn = [&](float value) { return value != kMaskedLogit && skipped-- == 0; };
    chosen = std::ranges::find_if(values, is_drawn) - values.begin();
  }
  const double share = exploration / static_cast<double>(allowed);
  // The probability does not depend on the values, and a broken model must still show in it.
  log_prob +=
      all_finite(values)
          ? static_cast<float>(portable::log(chosen == best ? 1 - exploration + share : share))
          : std::numeric_limits<float>::quiet_NaN();
  return static_cast<std::int32_t>(chosen);
}

}  // namespace

const Distribution kActionValues{.description = " by their values",
                                 .is_discrete = true,
                                 .has_target = true,
                                 .choose = choose_epsilon_greedy};
const Distribution kDueling{.description = " by their dueling values",
                            .is_discrete = true,
                            .has_target = true,
                            .choose = choose_epsilon_greedy};

}  // namespace rollq
