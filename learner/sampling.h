// The batch source of an online job.
#pragma once

#include "learner/batch_source.h"
#include "learner/sample_writer.h"
#include "lib/broker/reporter.h"
#include "producer/drivers/driver_runner.h"

namespace rollq {

/// A job's driver on a thread of its own. What is ordered here comes back to the inbox.
class Sampling final : public BatchSource {
 public:
  Sampling(Broker& broker, JobInbox& inbox, Reporter& reporter, const JobSettings& settings,
           const QueueOwner& owner, RolloutUse use = RolloutUse::training);

  /// Waits for a worker to describe the environment, and reports why that takes long.
  std::variant<EnvSpec, Ending> describe();

  void expect_rows(std::vector<RowForm> forms) override;
  void order_batch(const SamplingPlan::SharedOrder& batch) override;
  void order_evaluation(std::int64_t update, const PolicySet& policies) override;

  DriverStatus status() override;

 private:
  void send_ahead(const Batch& batch) const;

  JobInbox& inbox_;
  Reporter& reporter_;
  Timing timing_;
  /// Null unless the job records its samples.
  std::unique_ptr<SampleWriter> samples_;
  /// Only the driver's thread uses them.
  std::vector<RowForm> forms_;
  RolloutDriver driver_;
  DriverRunner runner_;
};

}  // namespace rollq
