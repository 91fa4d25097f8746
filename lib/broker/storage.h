// The room on the broker's disk, and a reserve of it by which jobs can be ended when it is full.
// Calls throw UnavailableError.
#pragma once

#include <optional>

#include "lib/broker/broker.h"

namespace rollq {

/// Empty unless the account has a limit of its own, as that of `rollq broker` does.
std::optional<std::int64_t> storage_limit(Broker& broker);

/// Throws InputError, naming `what`, if so many bytes could not fit even in an empty broker.
void require_storage_for(Broker& broker, std::int64_t bytes, std::string_view what);

/// True if the broker refuses a small message, or has no room for a large one.
bool is_full(Broker& broker);

/// Whether an error's words, which may have come from another process, say that it had no room.
bool tells_of_full_broker(std::string_view words);

/// Stores the filler that is missing, as far as there is room for it.
void stock_reserve(Broker& broker);

/// Runs `write`. While the broker refuses it, removes a piece of filler and tries again.
void draw_on_reserve(Broker& broker, const std::function<void()>& write);

/// The subject pattern of all the filler.
std::string reserve_subjects(const Names& names);

}  // namespace rollq
