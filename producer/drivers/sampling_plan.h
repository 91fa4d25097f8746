// The inputs of the batches that the learner has not yet consumed.
//
// Batch n is sampled with policy version n - lag, from the lane states that batch n - lag - 1 left.
// So the plan depends only on what has been consumed, and never on what workers have done.
#pragma once

#include <deque>

#include "lib/job/job_settings.h"
#include "producer/drivers/driver.h"

namespace rollq {

/// A job's policies at one time, in the order of policy_sections.
using PolicySet = std::vector<SharedBlob>;

struct BatchOrder {
  /// Counted from 0.
  std::int64_t batch = 0;
  PolicySet policies;
  /// One for each lane.
  std::vector<LaneState> lane_states;
  /// The steps learnt from before it was ordered.
  std::int64_t steps = 0;
  /// If there are any, its tasks' payloads, in place of those that follow from the job.
  std::vector<Bytes> requests;
};

/// Cheap to copy.
class SamplingPlan {
 public:
  using SharedOrder = std::shared_ptr<const BatchOrder>;

  /// For a new job.
  SamplingPlan(const RolloutSettings& settings, const PolicySet& first_policies);

  /// What `save` wrote after `updates` batches, with the policies of its newest order. Throws
  /// FormatError.
  SamplingPlan(const RolloutSettings& settings, std::int64_t updates, ByteView saved,
               const PolicySet& newest);

  /// lag + 1 of them, oldest first.
  const std::deque<SharedOrder>& orders() const { return orders_; }

  /// The oldest batch has been consumed: it left `lane_states`, and its update made `policies`.
  SharedOrder advance(std::vector<LaneState> lane_states, PolicySet policies,
                      std::int64_t steps = 0);

  /// Saves the plan. Of the policies that the newest order has too, it holds only each order's
  /// first.
  Bytes save() const;

 private:
  std::deque<SharedOrder> orders_;
};

}  // namespace rollq
