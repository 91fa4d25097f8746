// Says where a job's time goes, what limits it, and what to change.
#pragma once

#include "producer/drivers/rollout_driver.h"
#include "schema/job_status_generated.h"

namespace rollq {

/// Sums over some updates.
struct SpeedTally {
  std::int64_t updates = 0;
  std::int64_t steps = 0;
  /// From the first update's wait for its batch to the end of the last.
  double seconds = 0;
  double learning = 0;
  SamplingTimes sampling;

  SpeedTally& operator+=(const SpeedTally& other);
};

/// Sets steps_per_second, time, bottleneck and advice. `tally` holds at least one update, and
/// `slots` is how many of the job's rollouts its workers can run at once.
void report_speed(const SpeedTally& tally, const RolloutSettings& rollout, int slots,
                  wire::JobStatusT& status);

/// Replaces the bottleneck and advice that report_speed set, for a job that has no workers.
void advise_offline(const SpeedTally& tally, const EvaluationSettings& evaluation,
                    wire::JobStatusT& status);

}  // namespace rollq
