// The learner's own copy of a run folder.
#pragma once

#include "lib/broker/reporter.h"
#include "lib/run/run_mirror.h"

namespace rollq {

/// Keeps a run folder of the job on the learner's own disk, as `--dir` asks. If the folder cannot
/// be written, the job's log says so and the job goes on.
class FolderCopy {
 public:
  FolderCopy(Broker& broker, std::filesystem::path path, std::string job, JobSettings settings,
             Reporter& reporter);

  /// Copies what is left.
  void finish();

 private:
  void copy();

  Broker& broker_;
  std::filesystem::path path_;
  std::string job_;
  JobSettings settings_;
  Reporter& reporter_;
  std::optional<RunFolder> folder_;
  std::optional<RunMirror> mirror_;
  std::string last_error_;
  Periodic copies_;
};

}  // namespace rollq
