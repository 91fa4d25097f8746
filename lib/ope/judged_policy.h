// What a policy would have done at each logged step.
#pragma once

#include <stop_token>

#include "lib/core/error.h"
#include "lib/model/policy.h"
#include "lib/ope/logged_episodes.h"

namespace rollq {

/// An estimate that was asked to stop throws this.
class EstimateStopped : public Error {
 public:
  EstimateStopped() : Error("the estimate was stopped") {}
};

/// How a policy would be run.
struct Deployment {
  bool greedy = true;
  /// The share of its actions that are drawn uniformly at random from the legal ones instead.
  double epsilon = 0;
};

/// Each has rows as the log does, but only those of the episodes are filled.
struct JudgedPolicy {
  std::size_t actions = 0;
  /// [rows, actions]
  std::vector<float> probabilities;
  /// The logarithm of the logged action's probability over the logged one.
  std::vector<double> log_k_t;
};

/// The policy has one discrete action and fits the log's seat. A memory follows each episode from
/// its start. Runs on the CPU.
JudgedPolicy judge_policy(const Policy& policy, const Deployment& deployment,
                          const LoggedEpisodes& episodes, const std::stop_token& stop = {});

}  // namespace rollq
