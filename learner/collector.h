// What a learner does for `rollq collect`: it orders the episodes, and learns nothing.
#pragma once

#include "learner/sampling.h"
#include "producer/drivers/collection.h"

namespace rollq {

class Collector {
 public:
  /// It goes on after the tasks that `claimed` counts.
  Collector(Broker& broker, JobInbox& inbox, Reporter& reporter, JobSettings settings,
            Collection collection, const wire::JobStatusT& claimed);

  /// Throws InputError if the policies do not fit the environment.
  Ending run();

 private:
  void expect_rows(const EnvSpec& spec);
  void order_next();
  void count(const Batch& batch);
  void report();

  JobInbox& inbox_;
  Reporter& reporter_;
  Timing timing_;
  JobSettings settings_;
  Collection collection_;
  PolicySet policies_;
  Sampling sampling_;
  std::int64_t tasks_;
  std::int64_t done_;
  std::int64_t ordered_;
  std::int64_t steps_;
  /// The count of the episodes that have a return.
  double episodes_ = 0;
  double returns_ = 0;
  double earlier_seconds_;
  Time start_ = Clock::now();
};

}  // namespace rollq
