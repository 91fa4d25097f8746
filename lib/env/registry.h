// The built-in environments, by id.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/env/env_group.h"
#include "lib/env/env_settings.h"

namespace rollq {

/// A number that an environment takes in `params`.
struct EnvParameter {
  std::string name;
  double fallback = 0;
  double low = 0;
  double high = 0;
  bool whole = false;
  std::string help;
};

std::vector<std::string> env_ids();

/// For built-in environments only. Each throws InputError, with the nearest valid choice, for an
/// unknown id or a bad parameter.
std::vector<EnvParameter> env_parameters(const std::string& id);
EnvSpec env_spec(const EnvSettings& settings);
std::unique_ptr<EnvGroup> make_env_group(const EnvSettings& settings, std::size_t envs);

}  // namespace rollq
