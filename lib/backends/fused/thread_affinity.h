// Where a thread of a pool runs, for the others to see and to change.
//
// On a busy machine Linux wakes a thread on its waker's core without looking for an idle one, and
// leaves one that it has just displaced waiting for milliseconds. A task lasts a tenth of that.
#pragma once

#include <pthread.h>

#include <atomic>
#include <ctime>
#include <functional>
#include <mutex>

#include "lib/backends/fused/floats.h"

namespace rollq::fused {

/// Moves are only hints. Each narrows the cores that a thread may use, and at once puts them back.
class alignas(kLineBytes) ThreadAffinity {
 public:
  /// The thread itself calls these around its tasks.
  void begin_work();
  void end_work();

  /// Whether it last worked on the calling thread's core.
  bool is_here() const;

  /// If it has a task and no core, brings it to the caller's, which should then sleep.
  bool lend_core();

  /// Calls `wake` while the thread may not use the caller's core. It must not end meanwhile.
  void wake_elsewhere(const std::function<void()>& wake);

 private:
  bool is_stalled() const;

  /// Held during a move, so that the thread cannot leave its work with fewer cores than it had.
  std::mutex mutex_;
  pthread_t thread_{};
  std::atomic<clockid_t> clock_{};
  std::atomic<int> core_ = -1;
  std::atomic<bool> is_working_ = false;
};

}  // namespace rollq::fused
