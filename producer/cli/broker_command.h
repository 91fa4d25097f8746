// `rollq broker`, and the commands that change who may use it.
#pragma once

#include <functional>
#include <string>

#include "producer/cli/commands.h"
#include "producer/server/broker_folder.h"

namespace rollq {

struct BrokerOptions {
  std::string folder;
  ListenFlags flags;
  /// A size as the user typed it; empty to keep the last.
  std::string storage;

  /// The name of the credentials to issue or revoke.
  std::string name;
  std::string role = "worker";
  bool leaf = false;
};

/// Gives `on_ready` how to join once the server takes clients, and returns when it has stopped.
void run_broker(const BrokerOptions& options, const std::function<void(const Output&)>& on_ready);

Output issue_command(const BrokerOptions& options);
Output revoke_command(const BrokerOptions& options);
Output credentials_command(const BrokerOptions& options);

}  // namespace rollq
