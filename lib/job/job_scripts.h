// The TorchScript files that a job names. They are read once, where it is submitted, and then
// travel with it and with its checkpoints.
#pragma once

#include <string>

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

inline const std::string kScriptsSection = "scripts";

/// Whether the job's workers, or its learner, run any.
bool acts_by_script(const JobSettings& settings);
bool learns_by_script(const JobSettings& settings);

/// JobSettings::scripts. Throws InputError, naming the key, for a file that cannot be read.
Columns read_scripts(const JobSettings& settings);

/// The scripts, as a checkpoint holds them.
Columns saved_scripts(const Checkpoint& checkpoint);

/// The paths of those whose files are here and differ.
std::vector<std::string> changed_scripts(const Columns& scripts);

/// The file at `path`, which may be empty for none. Throws InputError if the job came without it.
Script script_at(const JobSettings& settings, const std::string& path);

}  // namespace rollq
