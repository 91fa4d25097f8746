// `rollq import`: a Stable-Baselines3 model as a run folder.
#pragma once

#include <string>

#include "producer/cli/commands.h"

namespace rollq {

struct ImportOptions {
  /// As the key env.gymnasium.
  std::string env;
  /// The file of the model's VecNormalize, or empty.
  std::string vec_normalize;
  /// True if the user has said that there is none.
  bool has_no_vec_normalize = false;
};

Output import_command(const Options& options, const ImportOptions& source);

}  // namespace rollq
