// The user's files that travel with a job whose environment is hosted.
#pragma once

#include <string>

#include "lib/env/env_settings.h"

namespace rollq {

/// The section of a checkpoint that holds them, so that its run works wherever it is moved.
inline const std::string kEnvSourceSection = "env/source";

/// The files that [env], `evaluation.function` and policies' functions name, and the local modules
/// that the Python among them imports, as a sealed file bundle. Empty if there are none. What has
/// an absolute path is left for the workers to have. Throws InputError for a file that cannot
/// travel.
Bytes seal_source(const EnvSettings& training, const EnvSettings& evaluation);

/// Gives both settings what seal_source returned.
void attach_source(EnvSettings& training, EnvSettings& evaluation, Bytes sealed);

}  // namespace rollq
