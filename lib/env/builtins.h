// What the registry knows of each built-in environment. docs/environments.md says how to add one.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/env/registry.h"

namespace rollq {

/// A checked value for every parameter that the environment declares.
using EnvParams = std::map<std::string, double>;

struct Builtin {
  std::string id;
  std::vector<EnvParameter> parameters;
  std::unique_ptr<EnvGroup> (*make)(const std::string& id, const EnvParams& params,
                                    std::size_t envs) = nullptr;
};

Builtin acrobot_v1();
Builtin cartpole_v0();
Builtin cartpole_v1();
Builtin mountain_car_v0();
Builtin mountain_car_continuous_v0();
Builtin pendulum_v1();
Builtin recall_v0();
Builtin sleep_v0();

}  // namespace rollq
