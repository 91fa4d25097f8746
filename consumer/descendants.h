// The processes below this one, as /proc shows them.
#pragma once

#include <cstdint>

namespace rollq {

void signal_descendants(int signal);

/// Whether together they hold more memory than that, with shared pages counted once.
bool descendants_hold_over(std::int64_t bytes);

}  // namespace rollq
