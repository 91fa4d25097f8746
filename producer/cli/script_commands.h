// The commands through which scripts, such as the Python client, reach what rollq can do.
#pragma once

#include <functional>

#include "producer/cli/commands.h"
#include "producer/cli/run_options.h"

namespace rollq {

/// Reads the words that follow `rollq run`. Throws InputError.
using RunParser = std::function<RunOptions(std::vector<std::string> words)>;

Output submit_command(const Options& options, const RunParser& parse);
Output metrics_command(const Options& options, bool evaluations);

/// Stays until a signal comes or its output is closed.
void local_command(const Options& options, const std::function<void(const Output&)>& announce);

}  // namespace rollq
