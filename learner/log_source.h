// The batch source of an offline job.
#pragma once

#include <set>
#include <thread>

#include "learner/batch_source.h"
#include "learner/log_batches.h"
#include "lib/broker/reporter.h"
#include "lib/model/policy.h"

namespace rollq {

/// An offline job's batches and evaluations. One thread makes them in the order given, so training
/// waits for an evaluation, none is skipped, and the update loop can still hear that it must stop.
class LogSource final : public BatchSource {
 public:
  /// `settings` must outlive it. Throws InputError if the job evaluates and its logs do not allow
  /// that.
  LogSource(JobInbox& inbox, Reporter& reporter, const Timing& timing, const JobSettings& settings,
            JobData data);

  /// The logs' one seat, as if an environment had it.
  EnvSpec spec() const { return {.id = "the log", .seats = {data_.train.seat}}; }

  /// The metric of an evaluation by which the best checkpoint is chosen.
  std::string score_metric() const;

  void expect_rows(std::vector<RowForm> /*forms*/) override {}
  void order_batch(const SamplingPlan::SharedOrder& batch) override;
  void order_evaluation(std::int64_t update, const PolicySet& policies) override;
  DriverStatus status() override;

 private:
  using Order = std::function<JobSignal(const std::stop_token&)>;

  bool estimates() const;
  void serve(const std::stop_token& stop);
  Evaluated evaluate(std::int64_t update, const Policy& policy, const std::stop_token& stop);
  void warn(const std::vector<std::string>& warnings);

  JobInbox& inbox_;
  Reporter& reporter_;
  Timing timing_;
  const JobSettings& settings_;
  JobData data_;
  LogBatches batches_;
  /// The gist of each warning so far.
  std::set<std::string> warned_;

  /// Shared with the threads that ask for the status.
  std::mutex mutex_;
  std::optional<std::pair<std::int64_t, Time>> evaluating_;
  std::vector<std::string> warnings_;

  /// An empty one only wakes the thread.
  Mailbox<Order> orders_;
  std::jthread thread_;
};

}  // namespace rollq
