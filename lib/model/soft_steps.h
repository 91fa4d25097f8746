// SAC's gradient steps on a device, which need not wait for the host between them.
#pragma once

#include <array>

#include "lib/model/trainer.h"

namespace rollq {

/// The weight of entropy, and Adam's state for its logarithm.
struct TemperatureState {
  double logarithm = 0;
  double mean = 0;
  double mean_square = 0;
  std::int64_t steps = 0;
};

/// The same for all of a job's steps.
struct SoftRule {
  std::int64_t transitions = 0;
  bool tunes_temperature = true;
  double target_entropy = 0;
};

/// For n transitions, whose actions and 2n observations the actor has staged.
struct SoftTerms {
  /// [n] each.
  std::span<const float> rewards;
  std::span<const float> discounts;
  std::span<const float> weights;
  /// [2n, action_size], standard normal.
  std::span<const double> noise;
};

/// Over an update's steps.
struct SoftSums {
  double policy_loss = 0;
  double entropy = 0;
};

/// Each critic is a model of the value of one choice, whose inputs are an observation and an
/// action.
struct SoftTrainers {
  Trainer* actor = nullptr;
  std::array<Trainer*, 2> critics{};
};

/// An update is begin, any number of steps, and finish. The trainers must outlive this.
class SoftSteps {
 public:
  virtual ~SoftSteps() = default;

  virtual void begin(const TemperatureState& temperature) = 0;

  /// Trains the critics, the actor and the temperature, in that order. It waits only if `errors`
  /// is not empty, which gets the mean size of each transition's two errors.
  virtual void step(const SoftTerms& terms, const AdamStep& step, std::span<float> errors) = 0;

  /// Waits, after which the trainers' next take_statistics do not.
  virtual SoftSums finish(TemperatureState& temperature) = 0;
};

}  // namespace rollq
