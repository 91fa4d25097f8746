// What `rollq check` does with a hosted environment.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/job/job_settings.h"

namespace rollq {

struct EnvCheck {
  EnvSpec spec;
  nlohmann::ordered_json played;
  /// What keeps its episodes from being rebuilt, or nothing.
  std::string irreproducible;
};

/// Plays so many episodes at random, in the foreground and on the files that would travel, and says
/// what it finds. Throws Error at the environment's first fault.
EnvCheck check_hosted_env(JobSettings settings, int episodes);

}  // namespace rollq
