// The flags of `rollq run`.
#pragma once

#include <string>
#include <vector>

#include "lib/command/command_settings.h"
#include "producer/cli/client.h"

namespace rollq {

/// The flags of `rollq run`: in `command` those that need no reading, and the others as typed.
struct RunOptions {
  CommandSettings command;
  std::vector<std::string> variables;
  std::string memory;
  std::string time_limit;
  std::string stall_limit;
  std::string grace;
};

/// Throws InputError.
CommandSettings settings_from(const RunOptions& options);

/// Sends its files and stores its job. It is not queued yet.
wire::CommandT store_command(Client& client, const std::string& id, const CommandSettings& settings,
                             const Packed& packed);

Output run_command(const Options& options, const RunOptions& run);

}  // namespace rollq
