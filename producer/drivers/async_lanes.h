// A3C's lanes, each of which goes at its own pace. Here a batch is one lane's gradient, and batches
// are numbered as they come.
#pragma once

#include <optional>

#include "producer/drivers/batch.h"
#include "producer/drivers/sampling_plan.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {

class AsyncLanes {
 public:
  struct Due {
    LaneTurn turn;
    LaneState state;
  };

  explicit AsyncLanes(int max_staleness) : max_staleness_(max_staleness) {}

  /// The learner has made `order.batch` updates. The first order also gives the lanes' states.
  void renew(const BatchOrder& order);

  /// The lanes that should now get a task with `policies`. A lane rests until the learner has
  /// applied all that had come when the lane answered.
  std::vector<Due> take_due();
  const PolicySet& policies() const { return policies_; }

  /// The answer of the lane at `index`. Empty if its gradient would be applied more than
  /// max_staleness updates after its weights were made. Its steps, episodes and rows then go with
  /// the next batch. A batch has the states of all lanes, and the metrics `staleness` and
  /// `dropped`.
  std::optional<Batch> accept(int index, Batch fragment);

  /// What to change, if many of the latest gradients were dropped; else empty.
  std::string advice() const;

 private:
  struct Lane {
    LaneState state;
    std::int64_t turns = 0;
    /// The updates behind its task's weights; empty while it rests.
    std::optional<std::int64_t> version;
    std::int64_t rests_until = 0;
  };

  int max_staleness_;
  std::vector<Lane> lanes_;
  PolicySet policies_;
  std::int64_t updates_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t next_batch_ = 0;
  std::vector<Batch> dropped_;
  /// A running mean over about the last hundred answers.
  double dropped_share_ = 0;
};

}  // namespace rollq
