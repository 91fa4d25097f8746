// Finds and runs nats-server.
#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "lib/core/process.h"

namespace rollq {

/// The one that ROLLQ_NATS_SERVER names, else the one that came with rollq, else the system's.
/// Throws UnavailableError, saying how to install it, if there is none.
std::filesystem::path nats_server_program();

using ServerVersion = std::array<int, 3>;

/// Asks that program. Throws UnavailableError if it does not say.
ServerVersion nats_server_version();

/// Whether a caller without credentials can crash it, by faults that have been published.
bool has_published_faults(const ServerVersion& version);

/// The most that a server here is to keep in memory. It would go by the machine's, and not a
/// cgroup's.
std::int64_t memory_for_streams();

/// A string as a configuration file holds it.
std::string config_text(std::string_view text);

/// The last few lines of a log, to explain why its program ended.
std::string log_tail(const std::filesystem::path& log);

class NatsServer {
 public:
  /// Starts it with the file `config`, and returns once it takes clients. Its log and its list of
  /// ports go in `folder`. Throws UnavailableError with the end of that log if it does not start.
  NatsServer(const std::filesystem::path& config, const std::filesystem::path& folder,
             int orphan_signal = SIGKILL, std::vector<std::string> variables = {});

  int port() const { return port_; }
  ChildProcess& process() { return process_; }
  const std::filesystem::path& log() const { return log_; }

  /// Has it read its configuration again. Whether the new one is in force.
  bool reload();

  /// Lets it close its store, and returns when it has ended.
  void stop();

 private:
  std::filesystem::path log_;
  ChildProcess process_;
  int port_ = 0;
};

}  // namespace rollq
