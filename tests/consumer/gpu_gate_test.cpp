#include "consumer/gpu_gate.h"

#include <atomic>
#include <future>
#include <latch>

#include "lib/core/error.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

const Error kFull("LibTorch failed: CUDA out of memory. Tried to allocate 2.00 GiB");

TEST_CASE("tasks that run out of GPU memory are repeated, with half as many at once") {
  constexpr int kTasks = 4;
  GpuGate gate;
  std::latch all_inside(kTasks);
  std::latch one_freed(1);
  std::atomic<int> attempts = 0;
  std::atomic<int> repeating = 0;
  std::atomic<bool> was_crowded = false;
  std::once_flag once;
  const auto attempt = [&] {
    if (const int number = attempts++; number < kTasks) {
      all_inside.arrive_and_wait();
      // The first to fail finds all four running.
      if (number > 0) one_freed.wait();
      throw Error(kFull);
    }
    if (++repeating > kTasks / 2) was_crowded = true;
    std::this_thread::yield();
    --repeating;
    return Bytes{7};
  };
  const GpuGate::Task task{0, attempt, [] {},
                           [&] { std::call_once(once, [&] { one_freed.count_down(); }); }};
  std::vector<std::future<Bytes>> results;
  while (results.size() < kTasks) {
    results.push_back(std::async(std::launch::async, [&] { return gate.run(task); }));
  }
  for (auto& result : results) CHECK(result.get() == Bytes{7});
  CHECK(attempts == 2 * kTasks);
  CHECK_FALSE(was_crowded);
}

TEST_CASE("a task waits for its turn at a GPU that has run out, until the limit is lifted") {
  GpuGate gate;
  int attempts = 0;
  const auto nothing = [] {};
  const auto fill = [&]() -> Bytes {
    ++attempts;
    throw Error(kFull);
  };
  CHECK_THROWS_WITH(gate.run({0, fill, nothing, nothing}), says("CUDA out of memory"));
  CHECK(attempts == 2);
  const auto beside_another = [&](int gpu) {
    const auto give_up = [] { throw Error("it waits"); };
    const auto inner = [&] { return gate.run({gpu, [] { return Bytes{1}; }, give_up, nothing}); };
    return gate.run({0, inner, nothing, nothing});
  };
  CHECK_THROWS_WITH(beside_another(0), says("it waits"));
  CHECK(beside_another(1) == Bytes{1});
  gate.reset();
  CHECK(beside_another(0) == Bytes{1});
}

}  // namespace
}  // namespace rollq
