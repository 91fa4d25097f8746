#include "lib/backends/twins.h"

#include <array>
#include <exception>

#include "lib/backends/backend.h"
#include "lib/backends/fused/thread_pool.h"

namespace rollq {

TwinThreads::TwinThreads(const ModelSpec& spec, const BackendChoice& choice) : each_(choice) {
  if (choice.threads < 2 || !spec.script.empty() || uses_torch(choice, spec)) return;
  threads_ = choice.threads;
  each_.threads /= 2;
}

void TwinThreads::run(const std::function<void(std::size_t)>& task) const {
  std::array<std::exception_ptr, 2> errors;
  fused::ThreadPool::of_caller(threads_).run(errors.size(), [&](std::size_t which, std::size_t) {
    try {
      task(which);
    } catch (...) {
      errors.at(which) = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace rollq
