// Where a job's batches and evaluations come from: workers' rollouts, or logs.
#pragma once

#include "learner/job_signals.h"

namespace rollq {

/// No order waits for its result, which comes to the job's inbox, as does a failure. The update
/// loop's thread gives the orders, and any thread may call the rest.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  /// Before the first order.
  virtual void expect_rows(std::vector<RowForm> forms) = 0;

  virtual void order_batch(const SamplingPlan::SharedOrder& batch) = 0;
  virtual void order_evaluation(std::int64_t update, const PolicySet& policies) = 0;

  virtual DriverStatus status() = 0;
};

}  // namespace rollq
