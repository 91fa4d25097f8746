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
  /// Decides the continuous actions that it draws.
  std::uint64_t seed = 0;
};

/// Each has rows as the log does, but only those of the episodes are filled.
struct JudgedPolicy {
  /// The number of its choices, or of the elements of a continuous action.
  std::size_t actions = 0;
  /// For a choice: [rows, actions].
  std::vector<float> probabilities;
  /// The logarithm of the logged action's probability over the logged one. A policy never repeats
  /// a continuous action exactly, so for those it is -infinity.
  std::vector<double> log_k_t;
  /// For a continuous action: [rows, actions], the logged one and its own, within their bounds.
  std::vector<float> logged;
  std::vector<float> chosen;

  bool is_continuous() const { return !chosen.empty(); }
};

/// The policy has one discrete action or a box of continuous ones, and fits the log's seat. A
/// memory follows each episode from its start. Runs on the CPU.
JudgedPolicy judge_policy(const Policy& policy, const Deployment& deployment,
                          const LoggedEpisodes& episodes, const std::stop_token& stop = {});

}  // namespace rollq
