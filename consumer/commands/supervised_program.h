// One command's life inside a supervisor.
#pragma once

#include <sys/types.h>

#include <functional>

#include "lib/core/file_streams.h"
#include "schema/command_generated.h"
#include "schema/report_generated.h"

namespace rollq {

struct SupervisorLinks {
  /// From supervisor_signals.
  int signals = -1;
  /// When it can be read, the program is to stop.
  int worker = -1;
  std::function<void(pid_t)> started;
  /// Reads it. False if the worker is gone.
  std::function<bool()> hear_worker;
};

/// Whether its standard output is a pseudo-terminal. C's stdio and its like hold back what they
/// write to a pipe, so a pattern would match too late, and a stall limit would see no output.
inline bool writes_to_terminal(const wire::CommandT& command) {
  return !command.pattern.empty() || command.stall_limit > 0;
}

/// Readable when a child has ended. Signals that ask to stop are left to the worker.
Descriptor supervisor_signals();

/// Runs the command until neither it nor any descendant is left, with its output in `folder`.
wire::ReportT keep_program(const wire::CommandT& command, const std::filesystem::path& folder,
                           const SupervisorLinks& links);

}  // namespace rollq
