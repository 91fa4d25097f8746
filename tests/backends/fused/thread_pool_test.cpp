#include "lib/backends/fused/thread_pool.h"

#include <sched.h>

#include <latch>
#include <set>

#include "tests/support/catch.h"

namespace rollq::fused {
namespace {

std::set<int> allowed_cores(pthread_t thread = pthread_self()) {
  cpu_set_t mask;
  pthread_getaffinity_np(thread, sizeof mask, &mask);
  std::set<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.insert(core);
  }
  return cores;
}

}  // namespace

TEST_CASE("a pool runs each task once, and is done when run returns") {
  ThreadPool pool(GENERATE(1, 2, 5));
  int wrong_rounds = 0;
  for (std::size_t round = 0; round < 5000; ++round) {
    std::vector<int> runs(round % 11);
    pool.run(runs.size(), [&](std::size_t index, std::size_t) { ++runs[index]; });
    if (runs != std::vector(runs.size(), 1)) ++wrong_rounds;
  }
  CHECK(wrong_rounds == 0);
}

TEST_CASE("every thread of a pool wakes for work, under a number of its own") {
  ThreadPool pool(4);
  for (int round = 0; round < 50; ++round) {
    std::latch all_begun(4);
    std::vector<std::size_t> threads(4);
    pool.run(4, [&](std::size_t index, std::size_t thread) {
      threads[index] = thread;
      all_begun.arrive_and_wait();
    });
    CHECK(std::set(threads.begin(), threads.end()) == std::set<std::size_t>{0, 1, 2, 3});
  }
}

TEST_CASE("a thread is lent a core only while it has a task and does not run") {
  ThreadAffinity own;
  own.begin_work();
  CHECK_FALSE(own.lend_core());
  own.end_work();

  ThreadAffinity other;
  CHECK_FALSE(other.lend_core());
  std::latch released(1);
  std::set<int> cores_afterwards;
  std::thread thread([&] {
    other.begin_work();
    released.wait();
    other.end_work();
    cores_afterwards = allowed_cores();
  });
  while (!other.lend_core()) std::this_thread::yield();
  released.count_down();
  thread.join();
  CHECK(cores_afterwards == allowed_cores());
  CHECK_FALSE(other.lend_core());
}

TEST_CASE("a thread is kept off its waker's core while it is woken, and no longer") {
  const std::set<int> all = allowed_cores();
  ThreadAffinity other;
  std::latch has_worked(1);
  std::latch released(1);
  std::thread thread([&] {
    other.begin_work();
    other.end_work();
    has_worked.count_down();
    released.wait();
  });
  has_worked.wait();
  std::set<int> meanwhile;
  other.wake_elsewhere([&] { meanwhile = allowed_cores(thread.native_handle()); });
  CHECK(meanwhile.size() == std::max<std::size_t>(all.size() - 1, 1));
  CHECK(allowed_cores(thread.native_handle()) == all);
  released.count_down();
  thread.join();
}

TEST_CASE("a pool that moves its threads never leaves its caller with other cores") {
  const std::set<int> before = allowed_cores();
  ThreadPool pool(5);
  int wrong_rounds = 0;
  for (int round = 0; round < 500; ++round) {
    // Threads that wait within a task look as if they had lost their cores.
    std::latch all_begun(5);
    pool.run(5, [&](std::size_t, std::size_t) { all_begun.arrive_and_wait(); });
    if (allowed_cores() != before) ++wrong_rounds;
  }
  CHECK(wrong_rounds == 0);
}

}  // namespace rollq::fused
