// One machine's GPUs, shared out between a learner and workers so that none is counted twice.
#pragma once

#include <vector>

#include "lib/broker/host_flags.h"

namespace rollq {

struct GpuWishes {
  /// In thousandths of a GPU. A rollout's is at most one whole.
  int each_job = 0;
  int each_rollout = 0;
  /// The most that may run at once.
  int jobs = 1;
  /// 0 for one on each GPU that has room.
  int workers = 0;
};

struct GpuSplit {
  std::vector<GpuShare> learner;
  /// No more than have room for a rollout each.
  std::vector<std::vector<GpuShare>> workers;
};

/// For rollouts that use a GPU. The learner gets room for as many jobs as leave a rollout for each.
/// Throws UnavailableError if that is none.
GpuSplit split_gpus(const std::vector<GpuShare>& gpus, const GpuWishes& wishes);

}  // namespace rollq
