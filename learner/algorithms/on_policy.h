// What the policy-gradient algorithms share: a reward scaler, and the steps that begin and end an
// update.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "learner/algorithms/early_observations.h"
#include "learner/algorithms/importance.h"
#include "learner/algorithms/model_algorithm.h"
#include "learner/algorithms/reward_scaler.h"
#include "lib/model/postprocessor.h"

namespace rollq {

class OnPolicyAlgorithm : public ModelAlgorithm {
 public:
  std::function<void(const Columns& rows)> forerunner() final;
  Columns save() const final;
  void load(const Columns& state) final;

 protected:
  OnPolicyAlgorithm(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                    bool critic);

  RewardScaler& reward_scaler() { return reward_scaler_; }

  /// Adds the observations to the filter, then stages them, filtered, with the actions, proximal
  /// log-probabilities and importance weights. Returns the critic's values, if there is one: those
  /// of the rows, then those of the final observations.
  std::vector<float> stage_decisions(const Columns& rows, std::span<const RowSegment> segments);

  /// Of the rows last staged: each action's proximal probability over that with which it was taken.
  std::span<const float> ratios() const { return importance_.weights; }

  /// One for each row, but for `values`, which is what stage_decisions returned.
  struct Estimates {
    std::span<const float> rewards;
    std::span<const float> advantages;
    std::span<const float> values;
    std::span<const float> value_targets;
  };

  /// Lets the user's postprocess change them, standardises the advantages, and stages them.
  void stage_estimates(const Columns& rows, std::span<const RowSegment> segments,
                       const Estimates& estimates);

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
  Columns own_terms(const Columns& rows, std::span<const RowSegment> segments,
                    const Estimates& estimates, Columns terms);

  std::unique_ptr<Postprocessor> postprocessor_;
  RewardScaler reward_scaler_;
  std::shared_ptr<EarlyObservations> early_;
  std::size_t units_ = 0;
  /// Of the batch last staged.
  Importance importance_;
};

}  // namespace rollq
