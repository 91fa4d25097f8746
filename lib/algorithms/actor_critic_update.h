// The gradient step of an off-policy actor-critic, which may be written on trainers or in tensors.
#pragma once

#include "lib/batch/transitions.h"
#include "lib/core/random.h"
#include "lib/model/trainer.h"

namespace rollq {

struct GradientStep {
  const Transitions& drawn;
  AdamStep adam;
  /// How many steps the job has taken before this one.
  std::int64_t number = 0;
  /// The source of this step's noise.
  RandomStream random;
  /// Unless it is empty, it gets the mean size of each transition's two TD errors.
  std::span<float> errors;
};

/// Owns an actor and two critics, which are loaded before its first step.
class ActorCriticUpdate {
 public:
  virtual ~ActorCriticUpdate() = default;

  virtual Checkpointable& actor() = 0;
  virtual Checkpointable& critic(std::size_t which) = 0;

  /// On a GPU, an update in tensors waits only to fill `errors`.
  virtual void step(const GradientStep& step) = 0;

  /// The means over the steps since the last call, of which there is at least one.
  virtual Metrics take_metrics() = 0;
};

}  // namespace rollq
