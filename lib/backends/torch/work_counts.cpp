#include "lib/backends/torch/work_counts.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

namespace rollq::nn {

WorkCounts& counts_of_thread() {
  thread_local WorkCounts counts;
  return counts;
}

WorkCounts count_work(const std::function<void()>& work) {
  thread_local int depth = 0;
  const auto enter = [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> {
    if (depth++ == 0) ++counts_of_thread().operators;
    return nullptr;
  };
  const auto leave = [](const at::RecordFunction&, at::ObserverContext*) { --depth; };
  const at::CallbackHandle observer = at::addThreadLocalCallback(
      at::RecordFunctionCallback(enter, leave).scopes({at::RecordScope::FUNCTION}));
  const auto stop = c10::make_scope_exit([&] { at::removeCallback(observer); });
  counts_of_thread() = {};
  work();
  return counts_of_thread();
}

}  // namespace rollq::nn
