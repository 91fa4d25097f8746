// Runs two trainers of one model at once, each on half of the threads. A network then stays in its
// own cores' caches, where splitting its rows would move all its weights between cores in each
// step.
#pragma once

#include <cstddef>
#include <functional>

#include "lib/model/backend_choice.h"
#include "lib/model/model_spec.h"

namespace rollq {

class TwinThreads {
 public:
  /// Only the fused back end gains from it. On any other, the two take turns.
  TwinThreads(const ModelSpec& spec, const BackendChoice& choice);

  /// What to make each trainer with.
  const BackendChoice& choice() const { return each_; }

  /// Calls task(0) and task(1), and throws what the first of them threw.
  void run(const std::function<void(std::size_t)>& task) const;

 private:
  std::size_t threads_ = 1;
  BackendChoice each_;
};

}  // namespace rollq
