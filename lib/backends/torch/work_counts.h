// Counts launches and copies, which bound a small step on a GPU, where there is no GPU to time.
#pragma once

#include "lib/backends/torch/module.h"

namespace rollq::nn {

WorkCounts& counts_of_thread();

/// Lives while a CPU does what a GPU would launch as one graph.
class GraphLaunch {
 public:
  GraphLaunch() : before_(counts_of_thread().operators) { ++counts_of_thread().graph_launches; }
  GraphLaunch(const GraphLaunch&) = delete;
  GraphLaunch& operator=(const GraphLaunch&) = delete;
  ~GraphLaunch() { counts_of_thread().recorded += counts_of_thread().operators - before_; }

 private:
  std::int64_t before_;
};

WorkCounts count_work(const std::function<void()>& work);

}  // namespace rollq::nn
