// The user's files that travel with a job whose environment is hosted.
#pragma once

#include <filesystem>
#include <span>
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

/// "file.py:name" or "module:name", or the path of data, with the key that names it.
struct NamedCode {
  const char* key = "";
  std::string target;
  bool is_data = false;
};

/// The same for other Python of a job, whose paths start at `base`. It is never empty.
Bytes seal_code(std::span<const NamedCode> code, const std::filesystem::path& base);

/// Gives both settings what seal_source returned.
void attach_source(EnvSettings& training, EnvSettings& evaluation, Bytes sealed);

}  // namespace rollq
