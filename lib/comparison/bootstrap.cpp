#include "lib/comparison/bootstrap.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "lib/core/random.h"
#include "lib/core/statistics.h"

namespace rollq {
namespace {

constexpr double kTail = 0.025;

bool can_redraw(const ScoreTable& scores) {
  return std::ranges::all_of(scores, [](const auto& runs) { return runs.size() > 1; });
}

void redraw(const ScoreTable& scores, RandomStream& random, ScoreTable& drawn) {
  for (std::size_t env = 0; env < scores.size(); ++env) {
    for (double& score : drawn[env]) score = scores[env][random.below(scores[env].size())];
  }
}

ScoreInterval percentile_interval(std::vector<double> values) {
  std::ranges::sort(values);
  const auto quantile = [&](double share) {
    const double place = share * static_cast<double>(values.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(values[below], values[below + 1], place - static_cast<double>(below));
  };
  return {quantile(kTail), quantile(1 - kTail)};
}

/// For each run of both, how many of all their runs it beats, with ties as half.
std::vector<double> wins_in_pool(const std::vector<double>& x, const std::vector<double>& y) {
  std::vector<double> pool = x;
  pool.insert(pool.end(), y.begin(), y.end());
  std::vector<double> wins;
  for (const double own : pool) {
    double& sum = wins.emplace_back();
    for (const double other : pool) sum += own > other ? 1 : own == other ? 0.5 : 0;
  }
  return wins;
}

}  // namespace

double interquartile_mean(const ScoreTable& scores) {
  std::vector<double> all;
  for (const std::vector<double>& runs : scores) all.insert(all.end(), runs.begin(), runs.end());
  std::ranges::sort(all);
  const std::size_t cut = all.size() / 4;
  return mean_of(std::span(all).subspan(cut, all.size() - 2 * cut));
}

double probability_of_improvement(const ScoreTable& x, const ScoreTable& y) {
  double sum = 0;
  for (std::size_t env = 0; env < x.size(); ++env) {
    double wins = 0;
    for (const double own : x[env]) {
      for (const double other : y[env]) wins += own > other ? 1 : own == other ? 0.5 : 0;
    }
    sum += wins / static_cast<double>(x[env].size() * y[env].size());
  }
  return sum / static_cast<double>(x.size());
}

std::optional<ScoreInterval> interquartile_interval(const ScoreTable& scores, int draws) {
  if (!can_redraw(scores)) return std::nullopt;
  RandomStream random;
  ScoreTable drawn = scores;
  std::vector<double> values(draws);
  for (double& value : values) {
    redraw(scores, random, drawn);
    value = interquartile_mean(drawn);
  }
  return percentile_interval(std::move(values));
}

std::optional<ScoreInterval> improvement_interval(const ScoreTable& x, const ScoreTable& y,
                                                  int draws) {
  if (!can_redraw(x) || !can_redraw(y)) return std::nullopt;
  RandomStream random;
  ScoreTable drawn_x = x;
  ScoreTable drawn_y = y;
  std::vector<double> values(draws);
  for (double& value : values) {
    redraw(x, random, drawn_x);
    redraw(y, random, drawn_y);
    value = probability_of_improvement(drawn_x, drawn_y);
  }
  return percentile_interval(std::move(values));
}

double permutation_p_value(const ScoreTable& x, const ScoreTable& y, int draws) {
  constexpr double kRounding = 1e-9;
  const double observed = std::abs(probability_of_improvement(x, y) - 0.5);
  ScoreTable wins(x.size());
  for (std::size_t env = 0; env < x.size(); ++env) wins[env] = wins_in_pool(x[env], y[env]);
  RandomStream random;
  // The runs as they are count as one deal.
  int as_far = 1;
  for (int draw = 0; draw < draws; ++draw) {
    double sum = 0;
    for (std::size_t env = 0; env < x.size(); ++env) {
      random.shuffle(std::span(wins[env]));
      const auto own = static_cast<double>(x[env].size());
      // Of the wins of n runs, n^2 / 2 are among themselves.
      const double won =
          std::accumulate(wins[env].begin(), wins[env].begin() + std::ssize(x[env]), 0.0);
      sum += (won - own * own / 2) / (own * static_cast<double>(y[env].size()));
    }
    as_far += std::abs(sum / static_cast<double>(x.size()) - 0.5) >= observed - kRounding ? 1 : 0;
  }
  return as_far / (draws + 1.0);
}

double least_p_value(const ScoreTable& x, const ScoreTable& y) {
  double deals = 1;
  for (std::size_t env = 0; env < x.size(); ++env) {
    for (std::size_t taken = 1; taken <= x[env].size(); ++taken) {
      deals *= static_cast<double>(y[env].size() + taken) / static_cast<double>(taken);
    }
  }
  return 2 / deals;
}

}  // namespace rollq
