// The keys of a study file, described once for reading, --set, resuming and the manual.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/study/study_settings.h"

namespace rollq {

/// Bound to `study`, whose kind of trial decides which are barred. Relative paths start at
/// `folder`.
SettingKeys study_keys(StudySettings& study, const std::filesystem::path& folder = {});

/// Without `space`, whose members the user names, and with the tables that it does not use barred.
SettingKeys written_study_keys(StudySettings& study);

}  // namespace rollq
