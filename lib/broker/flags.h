// The command-line flags that programs share.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "lib/broker/host_flags.h"
#include "lib/broker/profile.h"
#include "lib/core/program.h"

namespace rollq {

inline void add_broker_flags(CLI::App& app, BrokerFlags& flags) {
  app.add_option("--server", flags.server, "The broker's address, or a cluster's with commas")
      ->type_name("URL");
  app.add_option("--profile", flags.profile, "A file with the broker's address and credentials")
      ->type_name("FILE");
  app.add_option("--prefix", flags.prefix, "The name prefix on a shared server (default: rollq)")
      ->type_name("NAME");
}

inline void add_resource_flags(CLI::App& app, HostFlags& flags) {
  app.add_option("--cpus", flags.cpus, "Keep to this many cores (default: all)")
      ->check(CLI::Range(1, 4096))
      ->option_text("N");
  app.add_option("--devices", flags.devices, "The GPUs to hand out, such as 0,1 (default: all)")
      ->type_name("LIST");
}

inline void add_host_flags(CLI::App& app, HostFlags& flags) {
  add_resource_flags(app, flags);
  app.add_flag("--no-pin", flags.no_pin, "Count --cpus, but let the system choose the cores");
  app.add_option("--name", flags.name, "What to call it (default: HOST-PID)")->type_name("NAME");
  app.add_option("--exec", flags.exec, "Run users' code; auto does so only if logged in")
      ->check(CLI::IsMember({"auto", "always", "never"}));
}

/// The exit status, if the program is not to go on: after --help, --version or a bad argument.
inline std::optional<int> parse_arguments(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", app.get_name() + " " ROLLQ_VERSION);
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
}

}  // namespace rollq
