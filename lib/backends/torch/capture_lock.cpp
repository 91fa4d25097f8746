#include "lib/backends/torch/capture_lock.h"

#include <mutex>
#include <shared_mutex>

namespace rollq::nn {
namespace {

std::shared_mutex callers;
/// A thread that waits to record holds it, or callers that overlap could keep it waiting for ever.
std::mutex turnstile;
thread_local int depth_of_calls = 0;

}  // namespace

ModuleCall::ModuleCall() {
  if (depth_of_calls++ > 0) return;
  const std::lock_guard passing(turnstile);
  callers.lock_shared();
}

ModuleCall::~ModuleCall() {
  if (--depth_of_calls == 0) callers.unlock_shared();
}

SoleCaller::SoleCaller() {
  callers.unlock_shared();
  turnstile.lock();
  callers.lock();
}

SoleCaller::~SoleCaller() {
  callers.unlock();
  callers.lock_shared();
  turnstile.unlock();
}

}  // namespace rollq::nn
