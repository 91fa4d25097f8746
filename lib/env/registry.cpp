#include "lib/env/registry.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/env/builtins.h"

namespace rollq {
namespace {

const std::vector<Builtin>& builtins() {
  static const std::vector<Builtin> all{
      acrobot_v1(),  cartpole_v0(), cartpole_v1(), mountain_car_v0(), mountain_car_continuous_v0(),
      pendulum_v1(), recall_v0(),   sleep_v0(),
  };
  return all;
}

const Builtin& find_builtin(const std::string& id) {
  const auto found = std::ranges::find(builtins(), id, &Builtin::id);
  if (found != builtins().end()) return *found;
  throw InputError(fmt::format("unknown environment '{}'; {}", id, suggest(id, env_ids())));
}

const EnvParameter& find_parameter(const Builtin& env, const std::string& name) {
  std::vector<std::string> names;
  for (const EnvParameter& parameter : env.parameters) {
    if (parameter.name == name) return parameter;
    names.push_back(parameter.name);
  }
  throw InputError(fmt::format("{} has no parameter '{}'; {}", env.id, name, suggest(name, names)));
}

double checked_value(const Builtin& env, const EnvParameter& parameter,
                     const nlohmann::json& given) {
  if (given.is_number()) {
    const auto value = given.get<double>();
    const bool in_range = value >= parameter.low && value <= parameter.high;
    if (in_range && (!parameter.whole || value == std::floor(value))) return value;
  }
  throw InputError(fmt::format("parameter '{}' of {} must be a {} from {} to {}, not {}",
                               parameter.name, env.id, parameter.whole ? "whole number" : "number",
                               parameter.low, parameter.high,
                               given.is_primitive() ? given.dump() : "a list or table"));
}

EnvParams read_params(const Builtin& env, const std::string& text) {
  const auto given = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!given.is_object()) {
    throw InputError(
        fmt::format("the params of {} must be a JSON object, not '{:.80}'", env.id, text));
  }
  EnvParams params;
  for (const EnvParameter& parameter : env.parameters) params[parameter.name] = parameter.fallback;
  for (const auto& item : given.items()) {
    params[item.key()] = checked_value(env, find_parameter(env, item.key()), item.value());
  }
  return params;
}

}  // namespace

std::vector<std::string> env_ids() {
  std::vector<std::string> ids;
  for (const Builtin& env : builtins()) ids.push_back(env.id);
  return ids;
}

std::vector<EnvParameter> env_parameters(const std::string& id) {
  return find_builtin(id).parameters;
}

EnvSpec env_spec(const EnvSettings& settings) {
  return make_env_group({settings.id, params_at(settings.params, 0)}, 1)->spec();
}

std::unique_ptr<EnvGroup> make_env_group(const EnvSettings& settings, std::size_t envs) {
  const Builtin& env = find_builtin(settings.id);
  return env.make(env.id, read_params(env, settings.params), envs);
}

}  // namespace rollq
