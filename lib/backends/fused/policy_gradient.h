// Scores of the staged actions, and PolicyGradientLoss on them.
#pragma once

#include "lib/backends/fused/loss.h"
#include "lib/backends/fused/staged_batch.h"

namespace rollq::fused {

struct ScoredTile {
  PerSample<float> log_prob;
  PerSample<float> entropy;
  PerSample<std::int32_t> choices;
};

/// Any head's distribution, at the staged actions.
class ActionScorer {
 public:
  /// Throws FormatError unless actions are staged for the rows below `end`.
  ActionScorer(const Layout& layout, const StagedBatch& batch, std::size_t end);

  /// Overwrites the tile's outputs with what backward needs.
  void score(const LossTile& tile, ScoredTile& out) const;
  void backward(const LossTile& tile, const ScoredTile& scored, const ScoreGrads& grads) const;

 private:
  void apply_masks(const LossTile& tile) const;
  void gather_part(const LossTile& tile, std::size_t part, PerSample<std::int32_t>& choices) const;
  void score_gaussians(const LossTile& tile, const Scores& out) const;

  const Layout& layout_;
  std::size_t mask_size_;
  std::size_t action_size_;
  const std::uint8_t* masks_ = nullptr;
  const std::int32_t* choices_ = nullptr;
  const float* actions_ = nullptr;
};

class PolicyGradient final : public Loss {
 public:
  /// The mean over `count` rows, all below `end`. Throws FormatError if the batch lacks any.
  PolicyGradient(const PolicyGradientLoss& settings, const Layout& layout, const StagedBatch& batch,
                 std::size_t count, std::size_t end);

  void differentiate(const LossTile& tile, LossStatistics& sums) const override;

 private:
  void differentiate_actor(const LossTile& tile, LossStatistics& sums) const;
  void differentiate_critic(const LossTile& tile, LossStatistics& sums) const;
  /// Where a clipped value has the larger error, makes the target the value itself, so that no
  /// gradient flows. Returns the sum of those squared errors.
  double clip_values(const LossTile& tile, PerSample<float>& targets) const;

  PolicyGradientLoss settings_;
  const Kernels& kernels_;
  ActionScorer scorer_;
  float scale_;
  ObjectiveTerms columns_;
  const float* value_targets_;
  /// Null unless values are clipped.
  const float* proximal_values_ = nullptr;
};

}  // namespace rollq::fused
