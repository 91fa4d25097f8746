#include "consumer/gpu_gate.h"

#include <algorithm>

#include "lib/core/log.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"

namespace rollq {

Bytes GpuGate::run(const Task& task) {
  while (true) {
    const int limit = enter(task);
    try {
      Bytes result = task.attempt();
      leave(task.gpu);
      return result;
    } catch (const std::exception& error) {
      const bool repeats = limit > 1 && is_out_of_gpu_memory(error);
      const int tighter = repeats ? tighten(task.gpu, limit) : limit;
      leave(task.gpu);
      if (!repeats) throw;
      say("a task ran out of GPU memory; repeating it, with at most {} at once on that GPU",
          counted(tighter, "task"));
    }
    task.free_memory();
  }
}

int GpuGate::enter(const Task& task) {
  constexpr auto kPausePeriod = std::chrono::milliseconds(100);
  std::unique_lock lock(mutex_);
  Load& load = loads_[task.gpu];
  while (!changed_.wait_for(lock, kPausePeriod, [&] { return load.running < load.limit; })) {
    task.pause();
  }
  ++load.running;
  return load.limit;
}

void GpuGate::leave(int gpu) {
  const std::lock_guard lock(mutex_);
  --loads_[gpu].running;
  changed_.notify_all();
}

int GpuGate::tighten(int gpu, int limit) {
  const std::lock_guard lock(mutex_);
  Load& load = loads_[gpu];
  // Tasks that fail together lower the limit once.
  if (load.limit == limit) load.limit = std::max(load.running / 2, 1);
  return load.limit;
}

void GpuGate::reset() {
  const std::lock_guard lock(mutex_);
  for (auto& [gpu, load] : loads_) load.limit = Load().limit;
}

}  // namespace rollq
