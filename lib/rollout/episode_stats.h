// What the episodes of a lane or an evaluation came to.
#pragma once

#include "lib/rollout/lane.h"
#include "lib/rollout/metric_sums.h"
#include "lib/rollout/policy_mapping.h"

namespace rollq {

/// How an episode went for a seat that took part in it.
struct SeatResult {
  std::size_t seat = 0;
  std::int32_t player = 0;
  double earned = 0;
};

struct EpisodeStats {
  FinishedEpisodes finished;
  MetricSums metric_sums;
  std::int64_t steps = 0;
  int moved_episodes = 0;
  int interrupted_episodes = 0;
  /// Whether an episode in which no trained policy took part has a return: the mean of all seats.
  bool scores_every_episode = false;

  /// An episode's return is the mean of the trained policies' seats. A seat wins if it earned more
  /// than each of the others.
  void add_episode(const PolicyMapping& mapping, const EnvSpec& spec,
                   std::span<const SeatResult> results, std::int32_t length,
                   const Metrics& metrics);

  void write_to(wire::FragmentT& fragment) const;
};

}  // namespace rollq
