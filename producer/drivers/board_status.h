// Puts a task board's state into words.
#pragma once

#include "producer/drivers/board.h"

namespace rollq {

/// `kind` is that of the board's tasks.
DriverStatus board_status(const Board& board, const std::string& job, const std::string& kind,
                          const Timing& timing, Time now);

}  // namespace rollq
