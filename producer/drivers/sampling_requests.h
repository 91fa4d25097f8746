// A job's settings as the payloads of its tasks.
#pragma once

#include "lib/core/bytes.h"
#include "lib/job/job_settings.h"
#include "lib/rollout/policy_mapping.h"
#include "producer/drivers/collection.h"
#include "schema/evaluation_generated.h"
#include "schema/rollout_generated.h"

namespace rollq {

/// Which policy plays which agent after so many updates, as tasks carry it. It is null if the job's
/// one policy plays them all.
std::unique_ptr<wire::PolicyMappingT> training_policies(const JobSettings& settings,
                                                        std::int64_t updates = 0);

/// Which policy plays which of these seats. Both throw InputError if the job does not fit them.
PolicyMapping training_mapping(const JobSettings& settings, const EnvSpec& spec);
PolicyMapping evaluation_mapping(const JobSettings& settings, const EnvSpec& spec);

/// How many of a batch's environments that lane holds.
int envs_in_lane(const RolloutSettings& settings, int lane);

/// The lag + 1 sets of lanes take turns, and each has environments of its own. `steps` are those
/// that had been learnt from when the batch was ordered.
wire::RolloutT rollout_request(const JobSettings& settings, std::int64_t batch, int lane,
                               Bytes lane_state, std::int64_t steps = 0);

/// Whether each lane goes at its own pace, and answers with a gradient.
inline bool sends_gradients(const JobSettings& settings) {
  return settings.algorithm->needs().worker_gradients.has_value();
}

/// The job's own, but where lanes send gradients none waits its turn: their sets are then one.
RolloutSettings planned_rollout(const JobSettings& settings);

/// One task of a lane that goes at its own pace.
struct LaneTurn {
  int lane = 0;
  /// How many it has had before.
  std::int64_t turn = 0;
  /// What the learner had made and learnt from when it was issued.
  std::int64_t updates = 0;
  std::int64_t steps = 0;
};

/// `settings.rollout` is what planned_rollout gave.
wire::RolloutT gradient_request(const JobSettings& settings, const LaneTurn& turn,
                                Bytes lane_state);

/// `settings` are what collection_job gave.
wire::RolloutT collection_request(const JobSettings& settings, const Collection& collection,
                                  std::int64_t task);

/// For the policies as they are after so many updates.
wire::EvaluationT evaluation_request(const JobSettings& settings, std::int64_t updates);

/// Whether the job's lanes stay on their workers, and are rebuilt when they move, since their
/// environments' state does not travel.
bool pins_lanes(const JobSettings& settings);

}  // namespace rollq
