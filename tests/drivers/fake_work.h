// Cheap stand-ins for sampling and learning, whose outputs depend on every byte of their inputs.
#pragma once

#include "lib/core/random.h"
#include "producer/drivers/rollout_driver.h"

namespace rollq {

/// The states in which a worker has left pinned lanes, by first environment.
using KeptStates = std::map<int, Bytes>;

/// The earlier tasks that a worker with those lanes must repeat before this one. Empty if it needs
/// a history that the task lacks.
std::optional<std::int64_t> turns_to_rebuild(const TaskOrder& task, const KeptStates& kept);

/// An encoded Fragment that answers a rollout or an evaluation of CartPole. A pinned lane has
/// episodes of about `max_episode_steps` tasks. Unless the worker has the lane, the task must bring
/// exactly the parts of the episode so far, or the fragment is another.
Bytes fake_fragment(const TaskOrder& task, KeptStates& kept, double rebuild_seconds);

/// The same, spoilt in one of the ways that a driver can notice.
Bytes damaged_fragment(const TaskOrder& task, RandomStream& random);

/// The next policy. Equal only for equal policies and batches.
SharedBlob fake_update(const SharedBlob& policy, const Batch& batch);

SharedBlob first_fake_policy();

/// The return of each episode in an evaluation of `policy`.
double fake_return(const Blob& policy);

/// Versions 0 to `updates`, from the definition of a lag: with no plan, driver or worker.
std::vector<SharedBlob> policies_by_definition(const JobSettings& job, int updates);

}  // namespace rollq
