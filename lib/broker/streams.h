// Makes rollq's streams, within the limits that a server's operator has set.
#pragma once

#include "lib/broker/connection.h"
#include "lib/broker/names.h"

namespace rollq {

/// Throws UnavailableError, saying how to turn it on, if the server has no JetStream.
void require_jetstream(Connection& link);

/// Makes those that are missing. Throws UnavailableError, also as require_jetstream does.
void create_streams(Connection& link, const Names& names);

}  // namespace rollq
