// What the policy-gradient algorithms share: a model in training, its observation filter and reward
// scaler, and the steps that begin and end an update.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "learner/algorithms/algorithm.h"
#include "learner/algorithms/reward_scaler.h"
#include "lib/model/postprocessor.h"
#include "lib/model/trainer.h"
#include "lib/rollout/moments.h"

namespace rollq {

class OnPolicyAlgorithm : public Algorithm {
 public:
  Policy policy() const final;
  Columns weights() const final { return trainer_->weights(); }
  Columns save() const final;
  void load(const Columns& state) final;
  void start_from(const Columns& state) final;

 protected:
  OnPolicyAlgorithm(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                    bool critic);

  const JobSettings& settings() const { return settings_; }
  std::int64_t updates() const { return updates_; }
  Trainer& trainer() { return *trainer_; }
  RewardScaler& reward_scaler() { return reward_scaler_; }

  /// Adds the observations to the filter, then stages them, filtered, with the actions, proximal
  /// log-probabilities and importance weights. Returns the critic's values, if there is one: those
  /// of the rows, then those of the final observations.
  std::vector<float> stage_decisions(const Columns& rows, std::span<const RowSegment> segments);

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

  AdamStep adam_step(std::int64_t steps) const;

  /// Counts the update and returns the metrics that every algorithm has. Throws Error if it gave a
  /// number that is not finite.
  Metrics finish_update(const LossStatistics& statistics, const AdamStep& step);

 private:
  ObservationFilter filter() const;
  Columns own_terms(const Columns& rows, std::span<const RowSegment> segments,
                    const Estimates& estimates, Columns terms);
  void require_same_actor(const Columns& state) const;

  JobSettings settings_;
  ModelSpec model_;
  std::unique_ptr<Trainer> trainer_;
  std::unique_ptr<Postprocessor> postprocessor_;
  Moments observations_;
  RewardScaler reward_scaler_;
  std::int64_t updates_ = 0;
  std::size_t units_ = 0;
  /// Of the batch last staged: KL(the policy that sampled it || the proximal policy).
  double lag_kl_ = 0;
};

}  // namespace rollq
