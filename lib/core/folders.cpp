#include "lib/core/folders.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "lib/core/error.h"

namespace rollq {
namespace {

/// 0, or the number of the error.
int write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return 0;
}

[[noreturn]] void refuse_write(const std::filesystem::path& path, int error) {
  throw Error(fmt::format("cannot write {}: {}", path.string(), std::strerror(error)));
}

}  // namespace

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       entry != end; entry.increment(error)) {
    entries.push_back(folder / entry->path().filename());
  }
  return entries;
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directory(folder, error);
  if (error) refuse_write(folder, error.value());
}

void remove_if_empty(const std::vector<std::filesystem::path>& folders) {
  std::error_code still_in_use;
  for (const std::filesystem::path& folder : folders) std::filesystem::remove(folder, still_in_use);
}

std::vector<std::filesystem::path> make_missing_folders(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> made;
  std::filesystem::path folder;
  for (const std::filesystem::path& part : path) {
    folder /= part;
    std::error_code error;
    if (std::filesystem::create_directory(folder, error)) made.insert(made.begin(), folder);
    if (!error) continue;
    remove_if_empty(made);
    throw InputError(fmt::format(
        "cannot make the run folder {}: {}; choose another with --out", path.string(),
        error == std::errc::file_exists ? folder.string() + " is a file" : error.message()));
  }
  return made;
}

void append_to_file(const std::filesystem::path& path, std::string_view text) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) refuse_write(path, errno);
  const off_t size_before = lseek(descriptor, 0, SEEK_END);
  int error = write_all(descriptor, text);
  if (error != 0 && ftruncate(descriptor, size_before) != 0) error = errno;
  close(descriptor);
  if (error != 0) refuse_write(path, error);
}

void flush_to_disk(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

FolderLock::FolderLock(const std::filesystem::path& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor_ < 0) {
    throw InputError(
        fmt::format("cannot open the folder {}: {}", folder.string(), std::strerror(errno)));
  }
  // Other errors mean a file system without locks, which is no reason to refuse a run.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  close(descriptor_);
  throw InputError(fmt::format(
      "another process is writing a run in {}; wait for it or stop it, or choose another folder",
      folder.string()));
}

FolderLock::~FolderLock() { close(descriptor_); }

}  // namespace rollq
