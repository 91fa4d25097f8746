#include "lib/core/swept_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr const char* kSweepScript =
    R"(while read -r line; do :; done; command -p sleep "$2"; command -p rm -rf -- "$1")";

/// 0, or the number of the error.
int start_sweeper(pid_t& id, const std::filesystem::path& folder, int pause, int input) {
  std::array<std::string, 6> words = {"/bin/sh", "-c",   kSweepScript,
                                      "sweeper", folder, std::to_string(pause)};
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::array<char*, 1> no_variables = {nullptr};

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const int error =
      posix_spawn(&id, arguments[0], &files, &attributes, arguments.data(), no_variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

SweptFolder::SweptFolder(int pause_seconds) : path_(folder_.emplace().path()) {
  std::array<int, 2> ends = {-1, -1};
  const int error = pipe2(ends.data(), O_CLOEXEC) == 0
                        ? start_sweeper(sweeper_, path_, pause_seconds, ends[0])
                        : errno;
  close(ends[0]);
  lifeline_ = ends[1];
  if (error == 0) return;
  close(lifeline_);
  throw Error(fmt::format("cannot start /bin/sh: {}", std::strerror(error)));
}

SweptFolder::~SweptFolder() {
  folder_.reset();
  kill(sweeper_, SIGKILL);
  waitpid(sweeper_, nullptr, 0);
  close(lifeline_);
}

}  // namespace rollq
