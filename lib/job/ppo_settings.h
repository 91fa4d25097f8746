// The keys of [train] that PPO adds.
#pragma once

#include "lib/job/schedule.h"

namespace rollq {

struct PpoSettings {
  int epochs = 8;
  /// A batch is split evenly into ceil(rows / minibatch) parts.
  int minibatch = 256;
  double gae_lambda = 0.95;
  Schedule clip = Schedule::constant(0.2);
  double value_loss = 0.5;
};

}  // namespace rollq
