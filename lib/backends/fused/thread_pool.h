// Threads that share short tasks, on cores that other processes want too.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "lib/backends/fused/thread_affinity.h"

namespace rollq::fused {

class ThreadPool {
 public:
  /// The caller of `run` is one of the threads.
  explicit ThreadPool(std::size_t threads);
  ~ThreadPool();

  /// The calling thread's own pool of this size, which ends with it. The networks of an algorithm
  /// take turns in it, so its threads are still awake when the next one starts.
  static ThreadPool& of_caller(std::size_t threads);

  std::size_t size() const { return helpers_.size() + 1; }

  /// Calls task(index, thread) for each index below `count`, and returns when all have ended. It
  /// leaves no task waiting for a thread to wake. A task must not throw.
  template <class Task>
  void run(std::size_t count, const Task& task) {
    run(count, &task, [](const void* erased, std::size_t index, std::size_t thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

 private:
  using Call = void (*)(const void* task, std::size_t index, std::size_t thread);

  void run(std::size_t count, const void* task, Call call);
  void help(std::size_t thread);
  void take_tasks(std::size_t thread);
  void stop();
  void wake(std::condition_variable& sleepers);
  template <class Ready>
  void await(std::condition_variable& sleepers, std::span<ThreadAffinity> awaited, void (*pause)(),
             const Ready& ready);

  const void* task_ = nullptr;
  Call call_ = nullptr;
  /// The caller takes tasks from the front and the others from the back, so that each meets the
  /// same weights in one run as in the next, and finds them in its own cache.
  std::size_t front_ = 0;
  std::atomic<std::size_t> back_ = 0;
  /// Whoever lowers this from above zero owns a task, and only then reads the members above.
  std::atomic<std::int64_t> unclaimed_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  /// The caller's, then each helper's.
  std::vector<ThreadAffinity> affinities_;
  std::vector<std::thread> helpers_;
};

}  // namespace rollq::fused
