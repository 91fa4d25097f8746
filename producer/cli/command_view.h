// A command as people see it, and as its folder keeps it.
#pragma once

#include <map>

#include "lib/command/command_folder.h"
#include "lib/command/dispatcher.h"
#include "lib/core/folders.h"
#include "producer/cli/commands.h"
#include "schema/command_generated.h"

namespace rollq {

/// One of state_name's, after that report.
std::string command_state(const wire::ReportT& latest);

/// With the program's own exit status once it is over.
Output command_output(const wire::CommandT& command, const wire::ReportT& latest,
                      const Waiting& waiting);

/// The folder of --out: what the program left in {dir}, with rollq's own records in _rollq/.
class CommandOut {
 public:
  CommandOut(std::filesystem::path path, std::string job);
  CommandOut(const CommandOut&) = delete;
  CommandOut& operator=(const CommandOut&) = delete;
  /// A folder that it has made and left empty goes again.
  ~CommandOut();

  /// Makes the folder and keeps other commands out of it. Throws InputError unless it can be
  /// written, and is new, empty, or this job's own.
  void claim();

  /// With `output`, its two streams too.
  void add(const wire::ReportT& report, bool output);

  /// Adds `out` and `metrics` to the result. If `always`, or if the folder holds anything, it also
  /// keeps the result there.
  void finish(Output& result, const std::map<std::string, double>& metrics, bool always);

 private:
  void record(const Json& result);

  std::filesystem::path path_;
  std::string job_;
  CommandFolder folder_;
  std::vector<std::filesystem::path> made_;
  std::optional<FolderLock> lock_;
  bool is_begun_ = false;
};

}  // namespace rollq
