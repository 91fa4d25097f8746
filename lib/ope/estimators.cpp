#include "lib/ope/estimators.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace rollq {
namespace {

constexpr double kLogZero = -std::numeric_limits<double>::infinity();
/// The share of the resamples, on each side of an interval.
constexpr double kTail = 0.025;

/// exp(log_weight - log_top), where 0 / 0 is 0.
double share_of(double log_weight, double log_top) {
  return log_weight == kLogZero ? 0 : std::exp(log_weight - log_top);
}

/// For each episode, the sum of gamma^t term(row, episode).
template <class Term>
std::vector<double> discounted_sums(std::span<const EpisodeSpan> episodes, double gamma,
                                    const Term& term) {
  std::vector<double> sums;
  sums.reserve(episodes.size());
  for (const EpisodeSpan& episode : episodes) {
    double sum = 0;
    for (std::size_t row = episode.end; row-- > episode.begin;) {
      sum = term(row, episode) + gamma * sum;
    }
    sums.push_back(sum);
  }
  return sums;
}

double quantile_of(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], place - static_cast<double>(below));
}

}  // namespace

double limited_weight(double log_weight) { return std::min(std::exp(log_weight), kLargestWeight); }

std::vector<double> log_weights(std::span<const EpisodeSpan> episodes,
                                std::span<const double> log_k_t) {
  std::vector<double> log_w_t(log_k_t.size(), kLogZero);
  for (const auto& [begin, end] : episodes) {
    double sum = 0;
    for (std::size_t row = begin; row < end; ++row) log_w_t[row] = sum += log_k_t[row];
  }
  return log_w_t;
}

std::vector<double> logged_returns(std::span<const EpisodeSpan> episodes,
                                   std::span<const float> r_t, double gamma) {
  return discounted_sums(episodes, gamma,
                         [&](std::size_t row, const EpisodeSpan&) { return r_t[row]; });
}

std::vector<double> per_decision_returns(std::span<const EpisodeSpan> episodes,
                                         std::span<const float> r_t,
                                         std::span<const double> log_w_t, double gamma) {
  return discounted_sums(episodes, gamma, [&](std::size_t row, const EpisodeSpan&) {
    return limited_weight(log_w_t[row]) * r_t[row];
  });
}

std::vector<double> direct_returns(std::span<const EpisodeSpan> episodes, const RowValues& values) {
  std::vector<double> returns;
  returns.reserve(episodes.size());
  for (const EpisodeSpan& episode : episodes) returns.push_back(values.v_t[episode.begin]);
  return returns;
}

std::vector<double> doubly_robust_returns(std::span<const EpisodeSpan> episodes,
                                          std::span<const float> r_t,
                                          std::span<const double> log_w_t, const RowValues& values,
                                          double gamma) {
  return discounted_sums(episodes, gamma, [&](std::size_t row, const EpisodeSpan& episode) {
    const double next = row + 1 < episode.end ? values.v_t[row + 1] : 0;
    const double error = r_t[row] + gamma * next - values.q_t[row];
    return (row == episode.begin ? values.v_t[row] : 0) + limited_weight(log_w_t[row]) * error;
  });
}

WeightedSampling::WeightedSampling(std::span<const EpisodeSpan> episodes,
                                   std::span<const float> r_t, std::span<const double> log_w_t,
                                   double gamma)
    : episodes_(episodes), r_t_(r_t), gamma_(gamma), shares_(r_t.size()) {
  const std::size_t horizon = std::ranges::max(episodes, {}, &EpisodeSpan::length).length();
  top_.assign(horizon + 1, kLogZero);
  ended_top_ = top_;
  for (const auto& [begin, end] : episodes) {
    for (std::size_t row = begin; row < end; ++row) {
      top_[row - begin] = std::max(top_[row - begin], log_w_t[row]);
    }
    ended_top_[end - begin] = std::max(ended_top_[end - begin], log_w_t[end - 1]);
  }
  for (std::size_t t = 1; t <= horizon; ++t) {
    ended_top_[t] = std::max(ended_top_[t], ended_top_[t - 1]);
    top_[t] = std::max(top_[t], ended_top_[t]);
  }
  for (const auto& [begin, end] : episodes) {
    std::size_t t = 0;
    for (; begin + t < end && log_w_t[begin + t] != kLogZero; ++t) {
      shares_[begin + t] = share_of(log_w_t[begin + t], top_[t]);
    }
    reach_.push_back(t);
    ended_shares_.push_back(share_of(log_w_t[end - 1], ended_top_[end - begin]));
  }
}

double WeightedSampling::operator()(EpisodeCounts counts) const {
  struct Sums {
    double rewards = 0;
    double weights = 0;
    double just_ended = 0;
  };
  std::vector<Sums> steps(std::ranges::max(reach_) + 1);
  for (std::size_t i = 0; i < episodes_.size(); ++i) {
    if (counts[i] == 0) continue;
    const std::size_t begin = episodes_[i].begin;
    for (std::size_t t = 0; t < reach_[i]; ++t) {
      const double weight = counts[i] * shares_[begin + t];
      steps[t].rewards += weight * r_t_[begin + t];
      steps[t].weights += weight;
    }
    steps[reach_[i]].just_ended += counts[i] * ended_shares_[i];
  }
  double value = 0;
  double discount = 1;
  double ended = 0;
  for (std::size_t t = 0; t + 1 < steps.size(); ++t, discount *= gamma_) {
    if (t > 0) ended = ended * share_of(ended_top_[t - 1], ended_top_[t]) + steps[t].just_ended;
    const double all = steps[t].weights + ended * share_of(ended_top_[t], top_[t]);
    if (all > 0) value += discount * steps[t].rewards / all;
  }
  return value;
}

double counted_mean(std::span<const double> values, EpisodeCounts counts) {
  double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) sum += counts[i] * values[i];
  return sum / static_cast<double>(values.size());
}

double effective_sample_size(std::span<const EpisodeSpan> episodes,
                             std::span<const double> log_w_t) {
  double top = kLogZero;
  for (const EpisodeSpan& episode : episodes) top = std::max(top, log_w_t[episode.end - 1]);
  double sum = 0;
  double squares = 0;
  for (const EpisodeSpan& episode : episodes) {
    const double share = share_of(log_w_t[episode.end - 1], top);
    sum += share;
    squares += share * share;
  }
  return squares > 0 ? sum * sum / squares : 0;
}

std::vector<Interval> bootstrap(std::size_t episodes, int resamples, RandomStream random,
                                const std::vector<Statistic>& statistics) {
  std::vector<std::uint32_t> counts(episodes);
  std::vector<std::vector<double>> values(statistics.size());
  for (int resample = 0; resample < resamples; ++resample) {
    std::ranges::fill(counts, 0);
    for (std::size_t drawn = 0; drawn < episodes; ++drawn) {
      ++counts[random.below(static_cast<std::uint32_t>(episodes))];
    }
    for (std::size_t i = 0; i < values.size(); ++i) values[i].push_back(statistics[i](counts));
  }
  std::ranges::fill(counts, 1);
  std::vector<Interval> intervals(statistics.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::ranges::sort(values[i]);
    intervals[i] = {statistics[i](counts), quantile_of(values[i], kTail),
                    quantile_of(values[i], 1 - kTail)};
  }
  return intervals;
}

}  // namespace rollq
