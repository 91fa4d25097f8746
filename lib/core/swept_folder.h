// A temporary folder that outlives no process.
#pragma once

#include <sys/types.h>

#include <optional>

#include "lib/core/files.h"

namespace rollq {

/// A temporary folder that goes away even if this process is killed: a shell in a session of its
/// own waits for the end of a pipe that only this process holds, and then removes it.
class SweptFolder {
 public:
  /// The pause lets those who write there die with their parent first. Throws Error.
  explicit SweptFolder(int pause_seconds = 1);
  SweptFolder(const SweptFolder&) = delete;
  SweptFolder& operator=(const SweptFolder&) = delete;
  ~SweptFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::optional<TemporaryFolder> folder_;
  std::filesystem::path path_;
  pid_t sweeper_ = -1;
  int lifeline_ = -1;
};

}  // namespace rollq
