// What to tell people about joining a broker. It names files, and never shows a password.
#pragma once

#include "producer/cli/commands.h"
#include "producer/server/broker_folder.h"

namespace rollq {

Json credentials_json(const BrokerFolder& folder, const Credentials& holder);
Json all_credentials_json(const BrokerFolder& folder, const BrokerState& state);

/// With these credentials; `notebook` is among its data for a worker's.
Output how_to_join(const BrokerFolder& folder, const BrokerState& state, const Credentials& holder);

/// With the credentials that a broker makes by itself, as far as they are not revoked.
Output welcome(const BrokerFolder& folder, const BrokerState& state);

/// The name of the leaf node's credentials that come with --websocket.
constexpr const char* kFirstLeaf = "site";

}  // namespace rollq
