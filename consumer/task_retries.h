// Runs a task again from its start when its environment crashes or hangs, so that the fault leaves
// no trace in the result.
#pragma once

#include <mutex>

#include "lib/hosted/env_factory.h"

namespace rollq {

/// Any thread may call.
class TaskRetries {
 public:
  /// If faults keep coming, they are the environment's own. The task then survives them, by
  /// interrupting episodes, and so do the job's later tasks without trying again.
  Bytes run(EnvContext context, const std::function<Bytes(const EnvContext&)>& attempt);

  /// Forgets all other jobs.
  void keep_only(const std::set<std::string>& jobs);

 private:
  bool is_faulty(const std::string& job);

  std::mutex mutex_;
  std::set<std::string> faulty_jobs_;
};

}  // namespace rollq
