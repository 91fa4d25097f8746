// The keys that describe a model.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/model/model_settings.h"

namespace rollq {

/// Adds them to the table that `keys` have begun. Relative paths start at `folder`.
void describe_model(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder);

/// Once `keys` have read the model in `table`: fills in what follows from other keys. Throws
/// InputError for keys that conflict.
void derive_model_defaults(ModelSettings& model, const SettingKeys& keys, const std::string& table);

/// Whether the job may state this key.
bool takes_key(const SettingKeys& keys, const std::string& name);

}  // namespace rollq
