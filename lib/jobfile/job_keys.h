// The keys of a job file: the one place that names each, with its range and meaning.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// What a job of this algorithm has before its file is read.
JobSettings job_defaults(std::string_view algorithm = "ppo", int defaults = kNewestDefaults);

/// Keys bound to `settings`, with those that its algorithm lacks barred. Relative paths start at
/// `folder`.
SettingKeys job_keys(JobSettings& settings, const std::filesystem::path& folder = {});

/// Once `keys` have been read: fills in what follows from other keys.
void derive_defaults(JobSettings& settings, const SettingKeys& keys);

/// The key tables of docs/configuration.md.
std::string job_manual();

}  // namespace rollq
