// Starts and ends child processes.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/clock.h"

namespace rollq {

struct Command {
  /// The first is the program's path.
  std::vector<std::string> arguments;
  /// Its standard input: the way to hand it a secret.
  std::string input;
  /// A file that both its outputs are appended to. Empty to share this process's.
  std::filesystem::path output;
  /// What it gets if this process dies first.
  int orphan_signal = SIGKILL;
  /// If not -1, an open file that is its standard input instead.
  int link = -1;
  /// NAME=VALUE, for those that this process does not have itself.
  std::vector<std::string> default_variables;
};

/// A child in a process group of its own, so that Ctrl-C reaches the parent alone. It inherits no
/// open file, no signal setting and no variable that can hold the broker's credentials.
/// Start it from a thread that outlives it: Linux takes that thread for the parent.
class ChildProcess {
 public:
  /// Throws Error if it cannot be started.
  explicit ChildProcess(const Command& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  /// Kills its group.
  ~ChildProcess();

  pid_t id() const { return id_; }

  /// Its exit status, or minus the signal that killed it. Empty while it runs.
  std::optional<int> ended();
  std::optional<int> wait_until(Time deadline);

  void send(int signal);

 private:
  pid_t id_ = -1;
  std::optional<int> ending_;
};

/// "exited with status 1", "was killed by signal 9 (Killed)"
std::string describe_ending(int ending);

/// The first program of that name on PATH or in `also`.
std::optional<std::filesystem::path> find_program(const std::string& name,
                                                  const std::vector<std::filesystem::path>& also);

}  // namespace rollq
