// The processes below this one, as /proc shows them.
#pragma once

#include <cstdint>
#include <string_view>

namespace rollq {

void signal_descendants(int signal);

/// Whether one has that name, as prctl sets it.
bool has_descendant_named(std::string_view name);

/// Whether together they hold more memory than that, with shared pages counted once.
bool descendants_hold_over(std::int64_t bytes);

}  // namespace rollq
