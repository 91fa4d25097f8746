// A running hash of what an environment shows, by which two plays of an episode are compared.
#pragma once

#include "lib/env/env_group.h"

namespace rollq {

/// `hash` continued by who acts next in that environment, and by what they see.
std::uint64_t hash_turn(std::uint64_t hash, const EnvOutput& out, std::size_t env);

/// `hash` continued by a step's rewards and endings, and then by hash_turn.
std::uint64_t hash_step(std::uint64_t hash, const EnvOutput& out, std::size_t env);

}  // namespace rollq
