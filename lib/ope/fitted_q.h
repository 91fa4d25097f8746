// Fitted Q evaluation (Le, Voloshin and Yue 2019): a network learns a policy's action values from
// another policy's episodes.
#pragma once

#include "lib/job/estimate_settings.h"
#include "lib/ope/judged_policy.h"

namespace rollq {

/// Retrace (Munos et al. 2016) over consecutive rows of one episode:
///     target_t = r_t + gamma (V_t+1 + min(1, k_t+1) (target_t+1 - Q_t+1))
/// It has the fixed point of the one-step target, and gets there in fewer rounds. `v_after` is the
/// value of the state after the last row, or 0 if the episode ends there.
void retrace_targets(std::span<const float> r_t, std::span<const double> log_k_t,
                     std::span<const float> q_t, std::span<const float> v_t, double v_after,
                     double gamma, std::span<float> targets);

/// Bounds the variance that emphasis adds to a fit.
constexpr double kMaxEmphasis = 30;

/// Each row's weight in the fit: min(kMaxEmphasis, k_t (1 + gamma weight_t-1)), scaled so that
/// those above 0 average 1. That is the emphasis of Sutton, Mahmood and White (2016). It spends the
/// network on the states that the policy itself would reach, whose values the targets rest on.
std::vector<float> emphasis_of(std::span<const EpisodeSpan> episodes,
                               std::span<const double> log_k_t, double gamma);

struct FittedQ {
  /// With continuous actions, only `v_t` is filled.
  RowValues values;
  bool settled = true;
  /// The rounds of the network that took the most.
  int rounds = 0;
};

/// Two networks each learn from half of the episodes and give the values of the other half, so that
/// the doubly robust estimate gains no bias from a network that has memorised its rewards. A pure
/// function of its arguments. Throws Error if a network diverges.
FittedQ fit_q(const LoggedEpisodes& episodes, const JudgedPolicy& policy, double gamma,
              const EstimateSettings& settings, std::uint64_t seed,
              const std::stop_token& stop = {});

}  // namespace rollq
