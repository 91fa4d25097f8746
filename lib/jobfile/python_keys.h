// The keys that name users' Python code for a model, a loss or an algorithm.
#pragma once

#include <filesystem>
#include <string>

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"
#include "lib/job/key_checker.h"

namespace rollq {

/// "file.py:name", kept with an absolute path as path_field does, or "module:name".
Field python_field(std::string& target, const std::filesystem::path& folder);

/// That, or the path of TorchScript text.
Field loss_field(std::string& target, const std::filesystem::path& folder);

/// Adds model.module and the keys that go with it to the table under way.
void describe_module(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder);

/// Throws InputError for keys of that table which cannot go with its module, or without one.
void derive_module(ModelSettings& model, const SettingKeys& keys, const std::string& table);

void check_python(const JobSettings& job, const KeyChecker& check);

}  // namespace rollq
