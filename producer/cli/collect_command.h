// The options of `rollq collect`.
#pragma once

#include "producer/cli/commands.h"

namespace rollq {

/// How the policies of `rollq collect` act. With neither, they do as in training.
struct CollectOptions {
  bool greedy = false;
  std::optional<double> epsilon;
};

Output collect_command(const Options& options, const CollectOptions& acting);

}  // namespace rollq
