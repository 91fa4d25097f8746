// Off-policy estimators of a policy's mean discounted return, from logged episodes. Pure functions.
//
// With k_t the ratio of the judged policy's probability of the logged action to the logged one, an
// episode's weight at step t is w_t = k_0 k_1 ... k_t. Nothing follows an episode's last step,
// whether its rules or a time limit ended it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "lib/core/random.h"

namespace rollq {

/// Rows `begin` to `end` - 1: one episode from its first step to its last.
struct EpisodeSpan {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t length() const { return end - begin; }
};

/// The values of a policy, for each row: Q(s_t, a_t), and V(s_t), the mean of Q(s_t, a) under that
/// policy.
struct RowValues {
  std::vector<float> q_t;
  std::vector<float> v_t;
};

/// True probabilities give a weight above this less than once in so many episodes. The estimators
/// that do not normalise weights count a larger one as this, and so stay finite.
constexpr double kLargestWeight = 1e30;
double limited_weight(double log_weight);

/// log w_t for each row of `episodes`, from log k_t. Either is -infinity where it is log 0.
std::vector<double> log_weights(std::span<const EpisodeSpan> episodes,
                                std::span<const double> log_k_t);

// Each of these four gives a number for each episode, and the estimate is their mean.

/// The sum of gamma^t r_t.
std::vector<double> logged_returns(std::span<const EpisodeSpan> episodes,
                                   std::span<const float> r_t, double gamma);

/// Per-decision importance sampling (Precup, Sutton and Singh 2000): the sum of gamma^t w_t r_t.
std::vector<double> per_decision_returns(std::span<const EpisodeSpan> episodes,
                                         std::span<const float> r_t,
                                         std::span<const double> log_w_t, double gamma);

/// The direct method: V(s_0).
std::vector<double> direct_returns(std::span<const EpisodeSpan> episodes, const RowValues& values);

/// Doubly robust (Jiang and Li 2016), unrolled:
/// V(s_0) plus the sum of gamma^t w_t (r_t + gamma V(s_t+1) - Q(s_t, a_t)).
std::vector<double> doubly_robust_returns(std::span<const EpisodeSpan> episodes,
                                          std::span<const float> r_t,
                                          std::span<const double> log_w_t, const RowValues& values,
                                          double gamma);

/// How often a sample holds each episode.
using EpisodeCounts = std::span<const std::uint32_t>;

/// Weighted per-decision importance sampling: the sum over t of gamma^t times the mean of r_t under
/// the weights w_t. An episode that has ended stays in that mean, with its last weight and no
/// reward. A step at which every weight is 0 adds nothing.
class WeightedSampling {
 public:
  /// `episodes` and `r_t` must outlive it.
  WeightedSampling(std::span<const EpisodeSpan> episodes, std::span<const float> r_t,
                   std::span<const double> log_w_t, double gamma);

  double operator()(EpisodeCounts counts) const;

 private:
  std::span<const EpisodeSpan> episodes_;
  std::span<const float> r_t_;
  double gamma_;
  /// For each step, the logarithm of the largest weight of any episode, and of any that has ended.
  /// Weights are kept as shares of these, so none overflows.
  std::vector<double> top_;
  std::vector<double> ended_top_;
  /// For each row; and for each episode, at the step after its last.
  std::vector<double> shares_;
  std::vector<double> ended_shares_;
  /// For each episode, the steps before its weight is 0.
  std::vector<std::size_t> reach_;
};

double counted_mean(std::span<const double> values, EpisodeCounts counts);

/// Kish's (sum of w)^2 / (sum of w^2) over the episodes' last weights; 0 if all of them are.
double effective_sample_size(std::span<const EpisodeSpan> episodes,
                             std::span<const double> log_w_t);

struct Interval {
  double value = 0;
  double low = 0;
  double high = 0;
};

using Statistic = std::function<double(EpisodeCounts)>;

/// Each statistic of all the episodes, and the 95% percentile interval of its values on `resamples`
/// samples that are drawn with replacement (Efron 1979).
std::vector<Interval> bootstrap(std::size_t episodes, int resamples, RandomStream random,
                                const std::vector<Statistic>& statistics);

}  // namespace rollq
