// Reads and writes whole files.
#pragma once

#include <filesystem>

#include "lib/core/bytes.h"

namespace rollq {

/// Throws InputError, naming the path, if it cannot be read or is larger than `limit` bytes.
Bytes read_file(const std::filesystem::path& path, std::size_t limit = std::size_t{2} << 30);

/// Replaces `path` so that after any crash it holds either the old or the new content.
/// Throws Error, naming the path and the cause, and then leaves the old content.
void write_file(const std::filesystem::path& path, ByteView content, unsigned mode = 0666);

/// As far as it can, and even if parts of it are read-only.
void remove_folder(const std::filesystem::path& folder);

/// The folder of the running program.
std::filesystem::path program_folder();

/// A new folder that only this user can enter, removed with its content on destruction.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace rollq
