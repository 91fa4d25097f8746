// Keeps track of a job's evaluations and of its best checkpoint.
#pragma once

#include <map>

#include "lib/core/metrics.h"
#include "lib/job/checkpoint.h"
#include "producer/drivers/rollout_driver.h"

namespace rollq {

/// The evaluations that have been ordered and have not come back, each with the checkpoint that is
/// kept if it turns out to be the best.
class Evaluations {
 public:
  using Shared = std::shared_ptr<const Checkpoint>;

  /// Training never waits for evaluations, so past these limits they are skipped.
  static constexpr std::size_t kMaxPending = 16;
  static constexpr std::size_t kMaxPendingBytes = std::size_t{512} << 20;
  /// A checkpoint carries the pending ones, newest first, while they come to less than this.
  static constexpr std::size_t kMaxCarriedBytes = std::size_t{32} << 20;

  struct Outcome {
    MetricRow row;
    /// Null unless it is the best so far. Of equal returns, the later update's is the better.
    Shared best;
    std::optional<double> score;
  };

  /// With the best return so far, if any, and its update.
  Evaluations(std::optional<double> best_return, std::int64_t best_update);

  /// The metric that stands for the return, in place of return_mean.
  void score_by(std::string metric) { score_metric_ = std::move(metric); }

  bool has_room() const;
  void add(Shared checkpoint);
  const std::map<std::int64_t, Shared>& pending() const { return pending_; }

  Outcome finish(const Evaluated& evaluated);

  /// So that a job which goes on from `checkpoint` leaves no gap in its evaluations.
  void save_into(Checkpoint& checkpoint) const;
  void load_from(const Checkpoint& checkpoint);

 private:
  std::string score_metric_ = "return_mean";
  std::map<std::int64_t, Shared> pending_;
  std::optional<std::pair<double, std::int64_t>> best_;
};

}  // namespace rollq
