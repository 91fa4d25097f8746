// The keys of [train] that DQN adds to those of replay.
#pragma once

#include "lib/job/schedule.h"

namespace rollq {

struct DqnSettings {
  /// The network in training chooses the next action, and the target network values it.
  bool double_q = true;
  bool dueling = true;
  /// Gradient steps between two copies to the target network.
  int target_every = 128;
  /// The loss is squared up to an error of this size, and then linear; 0 for squared throughout.
  double huber = 1;
  /// The chance of a random action in training.
  Schedule epsilon{1, 0.05, 20'000};
};

}  // namespace rollq
