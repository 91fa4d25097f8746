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

  /// The trainer's metrics, with those of the advantages of the batch last staged.
  TrainerMetrics take_metrics();

  /// What a minibatch of the staged batch is made of: its rows, or its sequences.
  std::vector<std::uint32_t> all_units() const;

  struct Passes {
    int epochs = 1;
    /// The staged batch is split evenly into ceil(rows / minibatch) parts.
    int minibatch = 1;
    /// If it is set, it runs after each epoch but the last, and says whether to go on.
    std::function<bool()> between;
  };

  /// Replaces the staged advantages and value targets by those of the present critic.
  void recompute_advantages();

  /// Takes a step on each part of the staged batch, shuffled anew for each epoch.
  void run_epochs(const Passes& passes, const PolicyGradientLoss& loss, const AdamStep& step);

  /// Counts the update and returns the metrics that every algorithm has. Throws Error if it gave a
  /// number that is not finite.
  Metrics finish_update(const TrainerMetrics& statistics, const AdamStep& step);

 private:
  void stage_decisions(const Columns& rows, std::span<const RowSegment> segments);
  /// Runs the user's postprocess, on the host and one episode at a time.
  void stage_postprocessed(const Columns& rows, AdvantageTargets targets);

  std::unique_ptr<Postprocessor> postprocessor_;
  RewardScaler reward_scaler_;
  std::shared_ptr<Prefetcher> early_;
  /// The rows of the staged batch, and its units: rows or sequences.
  std::size_t rows_ = 0;
  std::size_t units_ = 0;
  /// What the staged batch's advantages follow from.
  AdvantageRule rule_;
  std::vector<RowSegment> segments_;
  std::vector<float> rewards_;
  Column behaviour_log_probs_;
  AdvantageMetrics postprocessed_;
};

}  // namespace rollq
