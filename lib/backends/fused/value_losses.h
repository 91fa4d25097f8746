// The losses of algorithms that learn action values. Each is a few operations for each output, so
// they are not vector code.
#pragma once

#include "lib/backends/fused/loss.h"
#include "lib/backends/fused/staged_batch.h"

namespace rollq::fused {

class TemporalDifference final : public Loss {
 public:
  /// The mean over `rows`, all below `end`. Tiles must be parts of that very span, since it places
  /// their errors. Throws FormatError if the batch lacks a column.
  TemporalDifference(const TemporalDifferenceLoss& settings, const ModelSpec& spec,
                     const StagedBatch& batch, std::span<const std::uint32_t> rows,
                     std::size_t end);

  void differentiate(const LossTile& tile, LossStatistics& sums) const override;

 private:
  class Sample;

  /// Returns the error.
  float differentiate_sample(const Sample& sample, std::uint32_t row, LossStatistics& sums) const;

  TemporalDifferenceLoss settings_;
  std::size_t choices_;
  bool dueling_;
  std::span<const std::uint32_t> rows_;
  const std::int32_t* actions_;
  const float* targets_;
  /// Null if they are not staged.
  const float* weights_;
  const std::uint8_t* masks_;
};

/// The loss of BackwardLoss.
class Backward final : public Loss {
 public:
  /// The mean over `count` rows, all below `end`. Throws FormatError if the batch lacks any.
  Backward(const StagedBatch& batch, std::size_t count, std::size_t end);

  void differentiate(const LossTile& tile, LossStatistics& sums) const override;

 private:
  const float* grads_;
  float scale_;
};

}  // namespace rollq::fused
