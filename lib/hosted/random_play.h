// Tries an environment out with random legal actions.
#pragma once

#include "lib/core/random.h"
#include "lib/env/env_group.h"

namespace rollq {

/// Sets the action of each seat that acts, and new seeds for the episodes that follow.
void draw_actions(const EnvSpec& spec, const EnvOutput& shown, RandomStream& random,
                  EnvActions& actions);

/// For two groups of one environment. Throws Error unless `copy`, given the state of `original`,
/// goes on as that does.
void check_saved_state(EnvGroup& original, EnvGroup& copy, std::uint64_t seed);

/// How much is played to see whether episodes repeat.
struct RepeatTrial {
  int episodes = 0;
  /// For each episode.
  std::size_t steps = 0;
  std::uint64_t resets = 0;
  /// For each episode, and for the resets together.
  double seconds = 0;
};

/// It is short, as every job waits for it. `rollq check` plays more.
constexpr RepeatTrial kTrialBeforeJob{.episodes = 3, .steps = 200, .resets = 1000, .seconds = 0.03};

/// For two groups of the same one environment. Plays episodes in the first, and then in `other` in
/// another order, before and after many resets. Returns how one of them differed, or nothing.
std::string find_unrepeatable_episode(EnvGroup& group, EnvGroup& other, std::uint64_t seed,
                                      const RepeatTrial& trial);

}  // namespace rollq
