// One epoch of one job, in a process of its own, so that its crash takes no other job along.
#pragma once

#include <filesystem>
#include <string>

#include "lib/broker/profile.h"

namespace rollq {

struct Assignment {
  std::string job;
  std::int64_t epoch = 0;
  int threads = 1;
  /// The index among this process's devices, of the first if it has several; or -1.
  int gpu = -1;
  /// The learner's --dir; empty for none.
  std::filesystem::path folder;
  /// Where the trials of its study share their data; empty for none.
  std::filesystem::path data_cache;
};

/// SIGTERM makes it save a checkpoint and put the job back in the queue.
void run_job_process(const Profile& profile, const Assignment& assignment);

}  // namespace rollq
