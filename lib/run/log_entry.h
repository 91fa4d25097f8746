// The form of an entry in a run folder's log.txt.
#pragma once

#include <string>
#include <string_view>

namespace rollq {

/// Whole lines, each of which starts with the time.
std::string log_entry(double time, std::string_view text);

}  // namespace rollq
