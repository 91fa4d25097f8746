// Cheap stand-ins for sampling and learning, whose outputs depend on every byte of their inputs.
#pragma once

#include "lib/core/random.h"
#include "producer/drivers/rollout_driver.h"

namespace rollq {

/// A worker's pinned lanes, by first environment: the state that each was left in, and whether its
/// last task found it in another.
using KeptStates = std::map<int, std::pair<Bytes, bool>>;

/// An encoded Fragment that answers a rollout or an evaluation of CartPole. A pinned lane that was
/// not kept counts one moved episode.
Bytes fake_fragment(const TaskOrder& task, KeptStates& kept);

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
