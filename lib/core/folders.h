// The steps on files that a run folder needs besides those of lib/core/files.h.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace rollq {

/// What `folder` holds, as paths that start with it; nothing if it cannot be listed.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

/// Makes `path` and its parents, and returns those that were missing, innermost first. Throws
/// InputError.
std::vector<std::filesystem::path> make_missing_folders(const std::filesystem::path& path);
void remove_if_empty(const std::vector<std::filesystem::path>& folders);

/// Each throws Error, naming the path and the cause.
void make_folder(const std::filesystem::path& folder);

/// Adds all of `text` or, if it throws, none of it.
void append_to_file(const std::filesystem::path& path, std::string_view text);

/// Waits until a file's content or a folder's names are on the disk, where the system can tell.
void flush_to_disk(const std::filesystem::path& path);

/// Keeps other writers out of a folder. It is on the folder itself, so it leaves no file behind,
/// and it ends with the process however that ends.
class FolderLock {
 public:
  /// Throws InputError if the folder cannot be opened or is locked.
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace rollq
