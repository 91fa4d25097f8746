// The keys that choose a job's environment, and their checks.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/env/env_settings.h"

namespace rollq {

/// As env.unbounded_from, it lets every finite bound count.
constexpr double kPastFloats = 1e39;

/// [env] and [env.atari]. Relative paths start at `folder`.
void describe_env(SettingKeys& keys, EnvSettings& env, const std::filesystem::path& folder);

/// The keys of [evaluation] that change its environment from `training`.
void describe_evaluation_env(SettingKeys& keys, EnvSettings& evaluation, EnvSettings& training);

/// For a key outside [env] that names Python code which the host of `env` runs.
Field hosted_code_field(std::string& target, const EnvSettings& env);

/// Once the keys have been read: gives `evaluation` all of `training` that it does not change.
void derive_env(EnvSettings& training, EnvSettings& evaluation);

/// Each throws InputError, naming the keys and where they stand.
void require_env(const EnvSettings& env, const SettingKeys& keys, const std::string& source);
void check_env(const EnvSettings& training, const EnvSettings& evaluation, const SettingKeys& keys);

}  // namespace rollq
