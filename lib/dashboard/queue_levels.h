// How full the broker's queues are.
#pragma once

#include <span>

#include "lib/broker/broker.h"
#include "lib/broker/status_json.h"
#include "schema/presence_generated.h"

namespace rollq {

/// Each queue of tasks or commands: how many wait and run there, and why those that wait do.
/// Throws UnavailableError, and InputError if the credentials do not allow it.
Json queue_levels(Broker& broker, std::span<const wire::PresenceT> fleet);

}  // namespace rollq
