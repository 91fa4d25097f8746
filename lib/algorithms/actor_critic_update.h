// The gradient step of an off-policy actor-critic, which may be written on trainers or in tensors.
#pragma once

#include "lib/batch/replay_copy.h"
#include "lib/batch/transitions.h"
#include "lib/core/random.h"
#include "lib/model/backend_choice.h"
#include "lib/model/trainer.h"

namespace rollq {

/// The key of GradientStep::random in that step of a job.
inline std::uint64_t noise_key(std::uint64_t seed, std::int64_t number) {
  // This keeps it apart from the other streams of Purpose::shuffle.
  constexpr std::uint64_t kNoiseStream = 0x736163;
  return derive_key(seed, Purpose::shuffle, number, kNoiseStream);
}

struct ActorCriticParts {
  ModelSpec actor;
  ModelSpec critic;
  ReplayForm replay;
  float tau = 0;
  /// The actor takes one step for so many of the critics.
  int policy_delay = 1;
  std::uint64_t seed = 0;
  BackendChoice backend;
};

struct GradientStep {
  /// Empty if the update has a copy of replay.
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

  /// Null unless it draws its own minibatches.
  virtual ReplayCopy* replay_copy() { return nullptr; }

  /// On a GPU, an update in tensors waits only to fill `errors`.
  virtual void step(const GradientStep& step) = 0;

  /// The means over the steps since the last call, of which there is at least one.
  virtual Metrics take_metrics() = 0;
};

}  // namespace rollq
