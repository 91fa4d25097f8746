// Turns an environment's rewards into those that are learnt from.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "lib/batch/returns.h"
#include "lib/core/moments.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Multiplies by `reward_scale`. With `normalize_rewards` it then divides by the standard deviation
/// of R_t = gamma R_(t-1) + r_t over all steps so far, this batch's included, and clips to 10.
class RewardScaler {
 public:
  explicit RewardScaler(const TrainSettings& settings) : settings_(settings) {}

  /// One for each row. Batches must come in the order in which they were sampled.
  std::vector<float> scale(const Columns& rows, std::span<const RowSegment> segments);

  Columns save() const;
  void load(const Columns& state);

 private:
  std::vector<float> running_sums(const Columns& rows, std::span<const RowSegment> segments,
                                  std::span<const float> rewards);

  TrainSettings settings_;
  Moments sums_{1};
  /// R of each episode and agent that goes on in a later batch.
  std::map<std::pair<std::int64_t, std::int32_t>, double> open_sums_;
};

}  // namespace rollq
