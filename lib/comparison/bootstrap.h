// Statistics of a few runs in each of some environments: Agarwal et al. 2021, "Deep Reinforcement
// Learning at the Edge of the Statistical Precipice". All draws are seeded, so results repeat.
#pragma once

#include <optional>
#include <vector>

namespace rollq {

/// For each environment, its runs' scores. Neither it nor any of those lists is empty.
using ScoreTable = std::vector<std::vector<double>>;

struct ScoreInterval {
  double low = 0;
  double high = 0;
};

/// The mean of all scores but the lowest and the highest quarter, rounded down.
double interquartile_mean(const ScoreTable& scores);

/// The mean over environments of the share of pairs of runs that `x` wins, with ties as half.
double probability_of_improvement(const ScoreTable& x, const ScoreTable& y);

/// 95% percentile intervals from a bootstrap that redraws each environment's runs by themselves.
/// Empty if an environment has only one run, which says nothing of its spread.
std::optional<ScoreInterval> interquartile_interval(const ScoreTable& scores, int draws);
std::optional<ScoreInterval> improvement_interval(const ScoreTable& x, const ScoreTable& y,
                                                  int draws);

/// How often the probability of improvement is at least as far from a half if each environment's
/// runs are dealt to the two at random. Unlike a bootstrap, that holds for any number of runs.
double permutation_p_value(const ScoreTable& x, const ScoreTable& y, int draws);

/// The p-value that so many runs would give if each of `x` beat each of `y`.
double least_p_value(const ScoreTable& x, const ScoreTable& y);

}  // namespace rollq
