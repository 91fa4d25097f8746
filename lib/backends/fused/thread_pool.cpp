#include "lib/backends/fused/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <map>

namespace rollq::fused {
namespace {

/// Long enough for a slower core to finish its half of a small model's minibatch.
constexpr std::chrono::microseconds kSpinTime{150};
/// How often a thread that spins looks whether the one that it waits for still runs.
constexpr std::chrono::microseconds kLookPeriod{15};

}  // namespace

ThreadPool::ThreadPool(std::size_t threads) : affinities_(threads) {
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

ThreadPool& ThreadPool::of_caller(std::size_t threads) {
  thread_local std::map<std::size_t, ThreadPool> pools;
  return pools.try_emplace(threads, threads).first->second;
}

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
void ThreadPool::await(std::condition_variable& sleepers, std::span<ThreadAffinity> awaited,
                       void (*pause)(), const Ready& ready) {
  const auto start = std::chrono::steady_clock::now();
  auto next_look = start + kLookPeriod;
  // Spinning on the core that the other needs would only hold it up.
  bool spins = std::ranges::none_of(awaited, &ThreadAffinity::is_here);
  while (spins && !ready()) {
    pause();
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look) continue;
    next_look = now + kLookPeriod;
    spins = now - start < kSpinTime && std::ranges::none_of(awaited, &ThreadAffinity::lend_core);
  }
  if (ready()) return;
  std::unique_lock lock(mutex_);
  sleepers.wait(lock, ready);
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
  const auto others = std::span(affinities_).subspan(1);
  if (const auto near = std::ranges::find_if(others, &ThreadAffinity::is_here);
      near != others.end()) {
    near->wake_elsewhere([this] { wake(posted_); });
  } else {
    wake(posted_);
  }
  take_tasks(0);
  await(finished_, others, hwy::Pause, [this] { return unfinished_ == 0; });
}

void ThreadPool::help(std::size_t thread) {
  // One helper is enough to watch over the caller.
  const auto caller = std::span(affinities_).first(thread == 1 ? 1 : 0);
  while (!stopping_) {
    // Between tasks is the best time to let a worker or the broker have the core: nobody waits.
    await(posted_, caller, std::this_thread::yield, [this] { return unclaimed_ > 0 || stopping_; });
    take_tasks(thread);
  }
}

void ThreadPool::take_tasks(std::size_t thread) {
  affinities_[thread].begin_work();
  while (unclaimed_-- > 0) {
    call_(task_, thread == 0 ? front_++ : --back_, thread);
    if (--unfinished_ == 0 && thread != 0) wake(finished_);
  }
  affinities_[thread].end_work();
}

}  // namespace rollq::fused
