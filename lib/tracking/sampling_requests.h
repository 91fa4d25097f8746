// A job's settings as the payloads of its tasks.
#pragma once

#include "lib/core/bytes.h"
#include "lib/job/job_settings.h"
#include "schema/evaluation_generated.h"
#include "schema/rollout_generated.h"

namespace rollq {

/// How many of a batch's environments that lane holds.
int envs_in_lane(const RolloutSettings& settings, int lane);

/// The lag + 1 sets of lanes take turns, and each has environments of its own.
wire::RolloutT rollout_request(const JobSettings& settings, std::int64_t batch, int lane,
                               Bytes lane_state);

/// For the policies as they are after so many updates.
wire::EvaluationT evaluation_request(const JobSettings& settings, std::int64_t updates);

/// Whether the job's lanes stay on their workers, since their environments cannot be saved.
bool pins_lanes(const JobSettings& settings);

}  // namespace rollq
