// What the policy-gradient algorithms share: a reward scaler, and the steps that begin and end an
// update.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/algorithms/model_algorithm.h"
#include "lib/algorithms/prefetcher.h"
#include "lib/batch/advantages.h"
#include "lib/batch/reward_scaler.h"
#include "lib/model/postprocessor.h"

namespace rollq {

class OnPolicyAlgorithm : public ModelAlgorithm {
 public:
  std::function<void(const Columns& rows)> prefetch() final;
  Columns save() const final;
  void load(const Columns& state) final;

 protected:
  OnPolicyAlgorithm(const JobSettings& settings, const Seat& seat, const BackendChoice& backend);

  /// Adds the observations to the filter, then stages them, filtered, with the actions and all
  /// terms of the loss: what `rule` and then the user's postprocess give, with standardised
  /// advantages.
  void stage_batch(const Columns& rows, const AdvantageRule& rule);

  /// Waits for the device, and for what it has made of the batch last staged.
  LossStatistics take_statistics();

  /// Of that batch, once the statistics are taken.
  const Advantages& estimates() const { return estimates_; }

  /// What a minibatch of the staged batch is made of: its rows, or its sequences.
  std::vector<std::uint32_t> all_units() const;

  struct Passes {
    int epochs = 1;
    /// The staged batch is split evenly into ceil(rows / minibatch) parts.
    int minibatch = 1;
  };

  /// Takes a step on each part of the staged batch, shuffled anew for each epoch.
  void run_epochs(const Passes& passes, const PolicyGradientLoss& loss, const AdamStep& step);

  /// Counts the update and returns the metrics that every algorithm has. Throws Error if it gave a
  /// number that is not finite.
  Metrics finish_update(const LossStatistics& statistics, const AdamStep& step);

 private:
  /// What an update knows of its batch.
  struct PreparedBatch {
    AdvantageRule rule;
    std::vector<RowSegment> segments;
    std::vector<float> rewards;
    Column behaviour_log_probs;
    Forecast forecast;
  };

  void stage_decisions(const Columns& rows);
  void estimate();
  /// The advantages and any value targets of the last estimate.
  Columns estimated_terms() const;
  void stage_terms(const Columns& rows);
  /// Those of a user's terms that need no prediction.
  Columns outcome_terms(const Columns& rows) const;
  Columns own_terms(const Columns& rows, Columns terms);

  std::unique_ptr<Postprocessor> postprocessor_;
  RewardScaler reward_scaler_;
  std::shared_ptr<Prefetcher> early_;
  std::size_t units_ = 0;
  PreparedBatch batch_;
  /// The device has the batch's forecast, and gives it with the statistics.
  bool awaits_forecast_ = false;
  Advantages estimates_;
};

}  // namespace rollq
