#include "lib/fused/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>

namespace rollq::fused {
namespace {

/// Long enough to bridge the gap between two minibatches of a small model.
constexpr std::chrono::microseconds kSpinTime{30};

}  // namespace

ThreadPool::ThreadPool(std::size_t threads) {
  try {
    for (std::size_t thread = 1; thread < threads; ++thread) {
      helpers_.emplace_back([this, thread] { help(thread); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  wake(posted_);
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::wake(std::condition_variable& sleepers) {
  // Taking the lock waits out a thread that has found nothing to do and is not yet asleep.
  mutex_.lock();
  mutex_.unlock();
  sleepers.notify_all();
}

template <class Ready>
void ThreadPool::await(std::condition_variable& sleepers, const Ready& ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::unique_lock lock(mutex_);
      sleepers.wait(lock, ready);
      return;
    }
    hwy::Pause();
  }
}

void ThreadPool::run(std::size_t count, const void* task, Call call) {
  if (count <= 1 || helpers_.empty()) {
    for (std::size_t index = 0; index < count; ++index) call(task, index, 0);
    return;
  }
  task_ = task;
  call_ = call;
  front_ = 0;
  back_ = count;
  unfinished_ = count;
  unclaimed_ = static_cast<std::int64_t>(count);
  wake(posted_);
  take_tasks(0);
  await(finished_, [this] { return unfinished_ == 0; });
}

void ThreadPool::help(std::size_t thread) {
  while (!stopping_) {
    await(posted_, [this] { return unclaimed_ > 0 || stopping_; });
    take_tasks(thread);
  }
}

void ThreadPool::take_tasks(std::size_t thread) {
  while (unclaimed_-- > 0) {
    call_(task_, thread == 0 ? front_++ : --back_, thread);
    if (--unfinished_ == 0 && thread != 0) wake(finished_);
  }
}

}  // namespace rollq::fused
