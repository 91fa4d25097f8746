// A supervisor is a small process between a worker and a command. It drains the command's output to
// disk, holds it to its limits, and leaves none of its descendants alive, even if the worker is
// killed. It runs one command after another, since it takes longer to start than many of them.
#pragma once

#include <optional>

#include "lib/core/file_streams.h"
#include "lib/core/process.h"
#include "schema/command_generated.h"
#include "schema/report_generated.h"

namespace rollq {

/// The one argument with which `worker` is a supervisor.
constexpr std::string_view kSupervisorFlag = "--supervisor";

/// What a command's two streams are drained to, in its attempt's folder.
constexpr std::array<const char*, 2> kSpoolNames = {"stdout", "stderr"};

/// The worker's end. One thread uses it at a time.
class Supervisor {
 public:
  /// Throws Error.
  Supervisor();

  /// `command` has its folder and variables filled in, and asks for cores only if it is to be
  /// confined to them. If the worker dies, the supervisor removes `attempt_folder`.
  void start(const std::filesystem::path& attempt_folder, const wire::CommandT& command);

  /// SIGTERM, and soon after SIGKILL.
  void stop();

  /// How the command ended, once nothing of it is left. `error` is only the cause.
  std::optional<wire::ReportT> wait_for(Duration limit);

  bool is_alive() { return !process_->ended(); }

 private:
  Descriptor link_;
  std::optional<ChildProcess> process_;
  /// The command's, which is also its process group's.
  pid_t program_ = 0;
};

/// The supervisor's end, with the link on standard input. Returns when the worker is gone.
void keep_commands();

}  // namespace rollq
