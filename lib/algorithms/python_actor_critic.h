// The gradient step of SAC or TD3 in a Python child, for a job with a user's module, critic or
// loss.
#pragma once

#include <functional>
#include <memory>

#include "lib/algorithms/actor_critic_update.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Where the two algorithms differ, beyond what follows from the actor's head.
struct ActorCriticRule {
  double tau = 0;
  int policy_delay = 1;
  /// Draws one element of the noise: SAC's for a draw, or what TD3 adds to a target action.
  std::function<double(RandomStream&)> noise;
  /// Only for SAC. The second is given the entropy of each of the actor's steps.
  std::function<double()> temperature;
  std::function<void(double entropy, const AdamStep&)> tune;
};

std::unique_ptr<ActorCriticUpdate> actor_critic_in_python(const JobSettings& job, const Seat& seat,
                                                          const ModelSpec& actor,
                                                          const BackendChoice& backend,
                                                          ActorCriticRule rule);

/// The columns of transitions, under the names that Python's StagedBatch reads.
Columns staged_for_python(const Transitions& drawn);

}  // namespace rollq
