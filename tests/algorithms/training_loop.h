// Samples and learns in one process, in the learner's order: batch b comes from lane set
// b mod (lag + 1) under policy version max(0, b - lag).
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "lib/algorithms/algorithm.h"
#include "lib/model/actor.h"

namespace rollq {

class TrainingLoop {
 public:
  TrainingLoop(const JobSettings& job, const BackendChoice& backend);

  Columns sample();
  Metrics learn(const Columns& rows);
  Metrics update() { return learn(sample()); }

  /// The mean return of the newest policy, as `evaluation` in the job says.
  double evaluate();

  /// Goes on with a new algorithm that has only the old one's encoded state and saved replay.
  void restart(const BackendChoice& backend);

  Algorithm& algorithm() { return *algorithm_; }
  std::int64_t steps() const { return steps_; }
  const std::vector<double>& returns() const { return returns_; }

 private:
  JobSettings job_;
  Seat seat_;
  std::unique_ptr<Algorithm> algorithm_;
  /// The oldest samples the next batch.
  std::deque<Policy> policies_;
  std::unique_ptr<Actor> actor_;
  std::vector<Bytes> lane_states_;
  int batches_ = 0;
  std::int64_t steps_ = 0;
  std::vector<double> returns_;
};

}  // namespace rollq
