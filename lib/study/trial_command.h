// The command of each run: {NAME} is a parameter, {dir}, {seed} or {trial}, and {{ and }} are
// braces.
#pragma once

#include <set>

#include "lib/core/settings.h"
#include "lib/study/study_settings.h"

namespace rollq {

CommandSettings command_for(const StudySettings& study, const Point& point, std::int64_t run);

/// What travels to the workers. Throws InputError.
Packed files_for(const StudySettings& study);

/// Throws InputError, naming where `keys` read it, for a command that no trial could run.
void check_trial_command(const StudySettings& study, const SettingKeys& keys);

std::set<std::string> placeholders_in(const CommandSettings& command);

/// A shell script that runs it once more, with `rollq run`.
std::string script_for(const StudySettings& study, const Point& point, std::int64_t run);

}  // namespace rollq
