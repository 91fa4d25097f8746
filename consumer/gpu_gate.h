// Runs a task again, with fewer beside it, when its GPU has run out of memory.
#pragma once

#include <condition_variable>
#include <functional>
#include <limits>
#include <map>
#include <mutex>

#include "lib/core/bytes.h"

namespace rollq {

/// Any thread may call.
class GpuGate {
 public:
  struct Task {
    int gpu = -1;
    std::function<Bytes()> attempt;
    /// Runs often while the task waits for its turn, and may throw.
    std::function<void()> pause;
    /// Gives back what memory it can, before another attempt.
    std::function<void()> free_memory;
  };

  /// Each lack of memory halves how many tasks that GPU runs at once. It is thrown on only if the
  /// task had the GPU to itself.
  Bytes run(const Task& task);

  /// Lifts the limits.
  void reset();

 private:
  struct Load {
    int running = 0;
    int limit = std::numeric_limits<int>::max();
  };

  /// Returns the limit that let the task in.
  int enter(const Task& task);
  void leave(int gpu);
  /// For a task that entered under `limit`. Returns the new one.
  int tighten(int gpu, int limit);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, Load> loads_;
};

}  // namespace rollq
