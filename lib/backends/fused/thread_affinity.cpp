#include "lib/backends/fused/thread_affinity.h"

#include <sched.h>

namespace rollq::fused {
namespace {

/// Calls `meanwhile` with `thread` confined to the calling thread's core, or else kept off it.
template <class Work>
void while_confined(pthread_t thread, bool to_here, const Work& meanwhile) {
  cpu_set_t allowed;
  if (pthread_getaffinity_np(thread, sizeof allowed, &allowed) != 0) return meanwhile();
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  CPU_SET(sched_getcpu(), &wanted);
  CPU_AND(&wanted, &wanted, &allowed);
  if (!to_here) CPU_XOR(&wanted, &wanted, &allowed);
  // An empty set is refused, which leaves the thread where it is.
  const bool is_confined = pthread_setaffinity_np(thread, sizeof wanted, &wanted) == 0;
  meanwhile();
  // A change from outside, as by taskset, stays.
  cpu_set_t latest;
  if (is_confined && pthread_getaffinity_np(thread, sizeof latest, &latest) == 0 &&
      CPU_EQUAL(&latest, &wanted)) {
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
  }
}

}  // namespace

void ThreadAffinity::begin_work() {
  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  const std::lock_guard lock(mutex_);
  thread_ = pthread_self();
  clock_.store(clock, std::memory_order_relaxed);
  core_.store(sched_getcpu(), std::memory_order_relaxed);
  is_working_.store(true, std::memory_order_release);
}

void ThreadAffinity::end_work() {
  const std::lock_guard lock(mutex_);
  core_.store(sched_getcpu(), std::memory_order_relaxed);
  is_working_.store(false, std::memory_order_release);
}

bool ThreadAffinity::is_here() const {
  const int core = core_;
  return core >= 0 && core == sched_getcpu();
}

bool ThreadAffinity::is_stalled() const {
  timespec before{};
  timespec after{};
  return is_working_ && clock_gettime(clock_, &before) == 0 && clock_gettime(clock_, &after) == 0 &&
         before.tv_nsec == after.tv_nsec;
}

bool ThreadAffinity::lend_core() {
  if (!is_stalled()) return false;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !is_working_) return false;
  while_confined(thread_, /*to_here=*/true, [] {});
  return true;
}

void ThreadAffinity::wake_elsewhere(const std::function<void()>& wake) {
  std::unique_lock lock(mutex_);
  const pthread_t thread = thread_;
  core_ = -1;
  lock.unlock();
  while_confined(thread, /*to_here=*/false, wake);
}

}  // namespace rollq::fused
