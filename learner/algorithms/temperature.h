// SAC's weight of entropy, whose logarithm Adam moves until the policy has the entropy asked for.
#pragma once

#include "lib/job/sac_settings.h"
#include "lib/model/trainer.h"

namespace rollq {

class Temperature {
 public:
  Temperature(const SacSettings& settings, int action_size);

  double value() const;

  /// One step on log(temperature) * (entropy - the target), unless the settings fix it.
  void tune(double entropy, const AdamStep& step);

  Columns save() const;
  /// Both throw FormatError for what save did not give. The second starts Adam afresh.
  void load(const Columns& state);
  void start_from(const Columns& state);

 private:
  SacSettings settings_;
  double target_entropy_;
  double logarithm_;
  double mean_ = 0;
  double mean_square_ = 0;
  std::int64_t steps_ = 0;
};

}  // namespace rollq
