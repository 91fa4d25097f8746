// The keys of [data], and their checks.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/job/data_settings.h"

namespace rollq {

/// Adds [data] and [data.columns]. Relative paths start at `folder`.
void describe_data(SettingKeys& keys, DataSettings& data, const std::filesystem::path& folder);

/// Throws InputError if keys of [data] contradict each other.
void check_data(const DataSettings& data, const SettingKeys& keys);

}  // namespace rollq
