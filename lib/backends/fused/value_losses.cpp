#include "lib/backends/fused/value_losses.h"

#include <algorithm>
#include <cmath>

#include "lib/core/portable_math.h"
#include "lib/model/scores.h"

namespace rollq::fused {

/// One column of a tile, with its mask.
class TemporalDifference::Sample {
 public:
  Sample(Matrix column, std::size_t choices, const std::uint8_t* mask)
      : column_(column), choices_(choices), mask_(mask) {}

  float& operator[](std::size_t output) const { return *column_.row(output); }
  bool allows(std::size_t choice) const { return mask_ == nullptr || mask_[choice] != 0; }

  std::size_t allowed() const {
    return mask_ == nullptr ? choices_ : choices_ - std::count(mask_, mask_ + choices_, 0);
  }

  float offset() const {
    return dueling_offset((*this)[choices_], choices_, mask_,
                          [&](std::size_t choice) { return (*this)[choice]; });
  }

  /// Replaces each allowed choice's output by its softmax, and returns log sum exp of the outputs
  /// less that of `action`.
  float to_softmax(std::size_t action) const {
    float highest = (*this)[action];
    for (std::size_t i = 0; i < choices_; ++i) {
      if (allows(i)) highest = std::max(highest, (*this)[i]);
    }
    const float behind = highest - (*this)[action];
    float total = 0;
    for (std::size_t i = 0; i < choices_; ++i) {
      // Subnormal numbers would slow the whole backward pass.
      const float exponent = (*this)[i] - highest;
      (*this)[i] = !allows(i) || exponent < kLowestExponent ? 0 : portable::exp(exponent);
      total += (*this)[i];
    }
    for (std::size_t i = 0; i < choices_; ++i) (*this)[i] /= total;
    return behind + portable::log(total);
  }

 private:
  static constexpr float kLowestExponent = -40;

  Matrix column_;
  std::size_t choices_;
  const std::uint8_t* mask_;
};

TemporalDifference::TemporalDifference(const TemporalDifferenceLoss& settings,
                                       const ModelSpec& spec, const StagedBatch& batch,
                                       std::span<const std::uint32_t> rows, std::size_t end)
    : settings_(settings),
      choices_(spec.outputs()),
      dueling_(spec.head() == Head::dueling),
      rows_(rows),
      actions_(batch.get<std::int32_t>(staged::kAction, end)),
      targets_(batch.get<float>(staged::kValueTarget, end)),
      weights_(batch.has(staged::kWeight) ? batch.get<float>(staged::kWeight, end) : nullptr),
      masks_(batch.has(staged::kMask) ? batch.get<std::uint8_t>(staged::kMask, end) : nullptr) {}

void TemporalDifference::differentiate(const LossTile& tile, LossStatistics& sums) const {
  const std::size_t first = tile.rows.data() - rows_.data();
  for (std::size_t s = 0; s < tile.rows.size(); ++s) {
    const std::uint32_t row = tile.rows[s];
    const Sample sample(tile.outputs.values.from(0, s), choices_,
                        masks_ == nullptr ? nullptr : masks_ + row * choices_);
    const float error = differentiate_sample(sample, row, sums);
    if (!settings_.errors.empty()) settings_.errors[first + s] = error;
  }
}

float TemporalDifference::differentiate_sample(const Sample& sample, std::uint32_t row,
                                               LossStatistics& sums) const {
  const std::size_t action = actions_[row];
  const float weight = weights_ == nullptr ? 1 : weights_[row];
  const float value = sample[action] + (dueling_ ? sample.offset() : 0);
  const float error = value - targets_[row];
  const float limited = std::clamp(error, -settings_.huber, settings_.huber);
  sums.value_loss += weight * limited * (error - limited / 2);
  sums.action_value += value;
  sums.error_size += std::abs(error);

  // The dueling offset is the same for all choices, and so leaves the conservative term.
  const bool conservative = settings_.conservative != 0;
  if (conservative) sums.conservative_gap += sample.to_softmax(action);

  const float share = weight / static_cast<float>(rows_.size());
  const float by_value = share * limited;
  const float by_gap = share * settings_.conservative;
  const float by_mean = dueling_ ? by_value / static_cast<float>(sample.allowed()) : 0;
  for (std::size_t i = 0; i < choices_; ++i) {
    sample[i] = sample.allows(i) ? (conservative ? by_gap * sample[i] : 0) - by_mean : 0;
  }
  sample[action] += by_value - by_gap;
  if (dueling_) sample[choices_] = by_value;
  return error;
}

Backward::Backward(const StagedBatch& batch, std::size_t count, std::size_t end)
    : grads_(batch.get<float>(staged::kGradOutput, end)), scale_(1 / static_cast<float>(count)) {}

void Backward::differentiate(const LossTile& tile, LossStatistics& /*sums*/) const {
  const std::size_t width = tile.outputs.outputs;
  for (std::size_t o = 0; o < width; ++o) {
    float* row = tile.outputs.values.row(o);
    for (std::size_t s = 0; s < tile.rows.size(); ++s) {
      row[s] = scale_ * grads_[tile.rows[s] * width + o];
    }
  }
}

}  // namespace rollq::fused
