// SAC's weight of entropy, whose logarithm Adam moves until the policy has the entropy asked for.
#pragma once

#include <optional>

#include "lib/model/trainer.h"

namespace rollq {

struct TemperatureSettings {
  /// The weight of entropy beside the rewards; where it starts, if it is tuned.
  double temperature = 1;
  bool is_tuned = true;
  /// Empty for minus the number of elements in an action.
  std::optional<double> target_entropy;
};

class Temperature {
 public:
  /// The logarithm, and Adam's state for it.
  struct State {
    double logarithm = 0;
    double mean = 0;
    double mean_square = 0;
    std::int64_t steps = 0;
  };

  Temperature(const TemperatureSettings& settings, int action_size);

  double value() const;
  bool is_tuned() const { return settings_.is_tuned; }
  double target_entropy() const { return target_entropy_; }

  /// An update in tensors changes this in place of calling `tune`.
  State& state() { return state_; }

  /// Takes one step on log(temperature) * (entropy - the target), if it is tuned.
  void tune(double entropy, const AdamStep& step);

  Columns save() const;
  /// Both throw FormatError for what save did not give. The second starts Adam afresh.
  void load(const Columns& state);
  void start_from(const Columns& state);

 private:
  TemperatureSettings settings_;
  double target_entropy_;
  State state_;
};

}  // namespace rollq
