#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/env/env_params.h"
#include "lib/env/registry.h"
#include "lib/jobfile/env_keys.h"
#include "lib/jobfile/params_field.h"

namespace rollq {
namespace {

/// In the order of EnvKind.
constexpr std::array kKindKeys = {"env.id",    "env.gymnasium", "env.pettingzoo",
                                  "env.rllib", "env.library",   "env.command"};

bool is_overridden(const SettingKeys& keys, const std::string& key) {
  return keys.origin(key).starts_with("--set");
}

const char* kind_key(const EnvSettings& env) {
  return kKindKeys.at(static_cast<std::size_t>(env.kind));
}

void check_builtin_value(const EnvParameter& known, const nlohmann::json& given,
                         const std::string& key, const std::string& origin) {
  const bool scheduled = is_schedule(given);
  for (const nlohmann::json& end :
       {scheduled ? given["start"] : given, scheduled ? given["end"] : given}) {
    const double value = end.is_number() ? end.get<double>() : NAN;
    if (value >= known.low && value <= known.high && (!known.whole || value == std::trunc(value))) {
      continue;
    }
    throw InputError(fmt::format("{}: {} takes a {}number from {} to {}, not {}", origin, key,
                                 known.whole ? "whole " : "", known.low, known.high,
                                 excerpt(end.dump())));
  }
  if (!scheduled || !known.whole) return;
  if (!given.value("whole", false)) {
    throw InputError(
        fmt::format("{}: {} takes whole numbers; add whole = true to its schedule", origin, key));
  }
  if (given["end"] < given["start"]) {
    throw InputError(
        fmt::format("{}: {} cannot fall, since episodes under way would be past it", origin, key));
  }
}

void check_builtin_params(const EnvSettings& env, const std::string& key, const SettingKeys& keys) {
  const std::vector<EnvParameter> known = env_parameters(env.id);
  std::vector<std::string> names(known.size());
  std::ranges::transform(known, names.begin(), &EnvParameter::name);
  const nlohmann::json params = nlohmann::json::parse(env.params);
  for (const auto& member : params.items()) {
    const std::string full = fmt::format("{}.{}", key, param_key(member.key()));
    if (!keys.stated(full)) continue;
    const auto found = std::ranges::find(known, member.key(), &EnvParameter::name);
    if (found == known.end()) {
      throw InputError(fmt::format("{}: unknown key '{}'; {}", keys.origin(full), excerpt(full),
                                   suggest(member.key(), names)));
    }
    check_builtin_value(*found, member.value(), full, keys.origin(full));
  }
}

/// A key that this kind of environment has no use for writes nothing.
void refuse_unused_keys(const EnvSettings& env, const SettingKeys& keys) {
  const bool kind_is_overridden = is_overridden(keys, kind_key(env));
  for (const SettingKey& key : keys.all()) {
    const bool is_ours = key.name.starts_with("env.") || key.name == "evaluation.function";
    if (!is_ours || holds(kKindKeys, key.name) || !keys.stated(key.name)) continue;
    if (!key.field.write().empty() || (key.name == "env.base" && is_hosted(env))) continue;
    if (kind_is_overridden && !is_overridden(keys, key.name)) continue;
    throw InputError(
        fmt::format("{}: {} does not apply to the environment that {} names; remove it",
                    keys.origin(key.name), key.name, kind_key(env)));
  }
}

}  // namespace

void require_env(const EnvSettings& env, const SettingKeys& keys, const std::string& source) {
  if (env.id.empty()) {
    throw InputError(fmt::format(
        "{}: env.id is missing; under [env], write id = \"NAME\" with one of: {}. For your own "
        "environment, write gymnasium, pettingzoo, rllib, library or command in its place",
        source, fmt::join(env_ids(), ", ")));
  }
  const std::string chosen = kind_key(env);
  for (const char* other : kKindKeys) {
    if (other == chosen || !keys.stated(other)) continue;
    if (is_overridden(keys, chosen)) continue;
    throw InputError(fmt::format("{}: {} and {} ({}) both name the environment; remove one",
                                 keys.origin(chosen), chosen, other, keys.origin(other)));
  }
}

void check_env(const EnvSettings& training, const EnvSettings& evaluation,
               const SettingKeys& keys) {
  refuse_unused_keys(training, keys);
  if (!is_hosted(training)) {
    check_builtin_params(training, "env.params", keys);
    check_builtin_params(evaluation, "evaluation.params", keys);
  }
  if (is_gymnasium(training) && training.vector && training.save_state) {
    throw InputError(
        fmt::format("{}: a vector environment cannot save its state; remove "
                    "env.save_state or env.vector",
                    keys.origin("env.save_state")));
  }
  if (!training.atari.crop.empty() && training.atari.crop.size() != 4) {
    throw InputError(fmt::format("{}: env.atari.crop takes four numbers: top, bottom, left, right",
                                 keys.origin("env.atari.crop")));
  }
  if (is_python(training) && holds(training.python, '/') && !training.python.starts_with('/')) {
    throw InputError(fmt::format(
        "{}: env.python is looked up on each worker, so it cannot be the relative path '{}'; "
        "write it in full, such as \"{}\"",
        keys.origin("env.python"), excerpt(training.python),
        (std::filesystem::path(training.folder) / training.python).lexically_normal().string()));
  }
}

}  // namespace rollq
