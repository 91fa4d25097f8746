#include "lib/study/confirmation.h"

#include <algorithm>
#include <cmath>

#include "lib/core/statistics.h"

namespace rollq {

std::optional<Winner> winner_among(const std::vector<Candidate>& candidates, Goal mode) {
  std::vector<const Candidate*> whole;
  for (const Candidate& candidate : candidates) {
    if (candidate.value) whole.push_back(&candidate);
  }
  if (whole.empty()) return std::nullopt;
  const std::size_t seeds = whole.front()->values.size();
  const auto best_without = [&](std::size_t left_out) {
    return std::ranges::max(whole, {}, [&](const Candidate* candidate) {
      double sum = 0;
      for (std::size_t seed = 0; seed < seeds; ++seed) {
        if (seed != left_out) sum += candidate->values[seed];
      }
      return mode == Goal::max ? sum : -sum;
    });
  };
  const Candidate& best = *best_without(seeds);
  Winner winner{best.trial, best.value.value()};
  if (seeds == 1) return winner;
  winner.standard_error = deviation_of(best.values) / std::sqrt(static_cast<double>(seeds - 1));
  std::vector<double> held_out(seeds);
  for (std::size_t seed = 0; seed < seeds; ++seed)
    held_out[seed] = best_without(seed)->values[seed];
  winner.held_out = mean_of(held_out);
  return winner;
}

}  // namespace rollq
