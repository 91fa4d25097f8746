// The configuration files of nats-server: the broker's, and a leaf node's.
#pragma once

#include <optional>

#include "producer/server/broker_folder.h"
#include "producer/server/certificates.h"

namespace rollq {

/// Where a leaf node takes the programs beside it.
constexpr std::string_view kLeafAddress = "127.0.0.1:4223";
constexpr std::string_view kLeafAuthorityFile = "ca.pem";

struct ServerSetup {
  Address listen;
  std::optional<Address> websocket;
  /// Empty for no TLS.
  std::optional<ServerIdentity> identity;
  std::filesystem::path store;
  /// The most bytes to keep there.
  std::int64_t storage = 0;
  /// Whether the server can sync each write, as those from 2.10 on can.
  bool syncs = true;
};

/// Both texts hold passwords.
std::string server_config(const ServerSetup& setup, const std::vector<Credentials>& users);
std::string leaf_config(const BrokerState& state, const Credentials& holder);

}  // namespace rollq
