// The keys that describe a model.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/model/model_settings.h"

namespace rollq {

/// Adds them to the table that `keys` have begun. Relative paths start at `folder`.
void describe_model(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder);

}  // namespace rollq
