// What a policy would earn, judged from another policy's log. docs/offline.md has the reasoning.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lib/core/metrics.h"
#include "lib/job/job_settings.h"
#include "lib/ope/judged_policy.h"

namespace rollq {

/// Estimates of the mean discounted return over an episode's first `horizon` steps.
struct Estimate {
  /// False for continuous actions, which have only `behaviour` and `dm`.
  bool has_weights = true;
  /// What the policy that made the log earned.
  Interval behaviour;
  Interval pdis;
  Interval wis;
  Interval dm;
  Interval dr;
  double effective_sample_size = 0;
  /// The mean of the episodes' last weights. It is 1 but for chance if the log tries all that the
  /// policy would, and its probabilities are true.
  double mean_weight = 0;
  std::size_t episodes = 0;
  /// Left out, since the log ends before they do.
  std::size_t unfinished = 0;
  std::size_t horizon = 0;
  bool settled = false;
  int rounds = 0;
  /// Why the figures may be further off than their intervals say.
  std::vector<std::string> warnings;

  /// By their names in JSON and in metrics.
  std::vector<std::pair<std::string, Interval>> intervals() const {
    if (!has_weights) return {{"behaviour", behaviour}, {"dm", dm}};
    return {{"behaviour", behaviour}, {"pdis", pdis}, {"wis", wis}, {"dm", dm}, {"dr", dr}};
  }
};

/// Throws InputError unless the log has a box of continuous actions, or one discrete action and a
/// possible probability in each row.
void require_estimable(const Log& log, const EstimateSettings& settings);

/// Estimates the return of a policy that fits the log's seat, with the job's seed, train.gamma,
/// evaluation.greedy and [estimate]. A pure function of those. data.test is taken to be where the
/// log is from. Calls require_estimable.
Estimate estimate_policy(const Policy& policy, const Log& log, const JobSettings& settings,
                         const std::stop_token& stop = {});

/// Each name starts with kEstimateMetrics.
Metrics metrics_of(const Estimate& estimate);

}  // namespace rollq
