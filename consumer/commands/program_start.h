// Starts a user's program in a session of its own.
#pragma once

#include <sys/types.h>

#include "lib/core/cores.h"
#include "lib/core/error.h"
#include "schema/command_generated.h"

namespace rollq {

class NotStarted : public Error {
 public:
  NotStarted(const std::string& why, int status) : Error(why), exit_status(status) {}

  /// As a shell would give it.
  int exit_status;
};

/// Starts the program in a session of its own, in `command.folder`, with `command.variables` over
/// this process's, and on `cores` unless that is null. It forks, so call it where no other thread
/// runs. Throws NotStarted, saying what is missing.
pid_t start_program(const wire::CommandT& command, int output, int errors, const CoreClaim* cores);

}  // namespace rollq
