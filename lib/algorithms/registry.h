// The algorithms that a job file can name.
#pragma once

#include <string_view>
#include <vector>

#include "lib/job/algorithm_config.h"

namespace rollq {

/// Each has its default settings. They are in the manual's order.
const std::vector<AlgorithmChoice>& all_algorithms();

std::vector<std::string> algorithm_names();

/// `name` is one of those names, or a user's "file.py:Class".
AlgorithmChoice algorithm_named(std::string_view name);

}  // namespace rollq
