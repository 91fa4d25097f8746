// The examples at the end of each command's --help.
#pragma once

#include <CLI/CLI.hpp>

namespace rollq {

/// Ends the help of `app`, and of each command under it, with its examples.
void add_examples(CLI::App& app);

}  // namespace rollq
