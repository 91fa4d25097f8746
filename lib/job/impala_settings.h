// The keys of [train] that IMPALA adds.
#pragma once

#include "lib/job/schedule.h"

namespace rollq {

struct ImpalaSettings {
  int epochs = 1;
  int minibatch = 1'000'000;
  double gae_lambda = 1;
  /// 0 throughout for the plain objective.
  Schedule clip = Schedule::constant(0);
  double value_loss = 0.5;
  /// The largest ρ and c of V-trace.
  double max_ratio = 1;
  double max_trace = 1;
};

}  // namespace rollq
