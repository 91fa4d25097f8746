// What `rollq` checks in its arguments besides what the parser does.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace rollq {

/// The arguments before any `--`, without the program's own name.
std::vector<std::string> own_arguments(int argc, char** argv);

/// Throws InputError if the first names none of `commands`, or if one is empty: that is most
/// likely a script's unset variable, and must not pass for a default.
void check_arguments(std::span<const std::string> arguments, std::span<const std::string> commands);

}  // namespace rollq
