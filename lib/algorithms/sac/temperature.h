// SAC's weight of entropy, whose logarithm Adam moves until the policy has the entropy asked for.
#pragma once

#include "lib/algorithms/sac/sac_settings.h"
#include "lib/model/soft_steps.h"

namespace rollq {

class Temperature {
 public:
  Temperature(const SacSettings& settings, int action_size);

  double value() const;
  double target_entropy() const { return target_entropy_; }

  /// For a device that takes the steps in place of tune.
  TemperatureState& state() { return state_; }

  /// One step on log(temperature) * (entropy - the target), unless the settings fix it.
  void tune(double entropy, const AdamStep& step);

  Columns save() const;
  /// Both throw FormatError for what save did not give. The second starts Adam afresh.
  void load(const Columns& state);
  void start_from(const Columns& state);

 private:
  SacSettings settings_;
  double target_entropy_;
  TemperatureState state_;
};

}  // namespace rollq
