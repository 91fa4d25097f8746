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

}  // namespace rollq
