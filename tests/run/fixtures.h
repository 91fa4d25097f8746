#pragma once

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "lib/algorithms/registry.h"
#include "lib/core/files.h"
#include "lib/job/checkpoint.h"
#include "lib/run/run_folder.h"

namespace rollq {

inline Bytes checkpoint_at(std::int64_t update, std::optional<double> evaluation_return = {}) {
  return encode_checkpoint({.job = "j1",
                            .updates = update,
                            .evaluation_return = evaluation_return,
                            .sections = {{"weights", Bytes(300, 7)}}});
}

/// A new run folder, written by the job "j1", that keeps three checkpoints.
inline RunFolder begun_run(const std::filesystem::path& path) {
  RunFolder folder = RunFolder::create(path);
  folder.begin("j1", {.algorithm = algorithm_named("ppo"),
                      .env = {"CartPole-v1"},
                      .checkpoint = {.keep = 3},
                      .stop = {.updates = 5}});
  return folder;
}

inline std::string text_in_file(const std::filesystem::path& path) {
  return std::string(text_of(read_file(path)));
}

/// Runs `action` while no file can grow past `bytes`, and returns the message of what it throws.
template <class Action>
std::string failure_with_room_for(rlim_t bytes, Action action) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{bytes, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  std::string message;
  try {
    action();
  } catch (const std::exception& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  return message;
}

}  // namespace rollq
