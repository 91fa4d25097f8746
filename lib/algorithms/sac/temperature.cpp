#include "lib/algorithms/sac/temperature.h"

#include <array>
#include <cmath>

#include "lib/core/portable_math.h"

namespace rollq {

Temperature::Temperature(const TemperatureSettings& settings, int action_size)
    : settings_(settings),
      target_entropy_(settings.target_entropy.value_or(-action_size)),
      state_{.logarithm = portable::log(settings.temperature)} {}

double Temperature::value() const {
  return settings_.is_tuned ? portable::exp(state_.logarithm) : settings_.temperature;
}

void Temperature::tune(double entropy, const AdamStep& step) {
  if (!settings_.is_tuned) return;
  const double gradient = entropy - target_entropy_;
  ++state_.steps;
  state_.mean += (1 - step.beta1) * (gradient - state_.mean);
  state_.mean_square += (1 - step.beta2) * (gradient * gradient - state_.mean_square);
  const auto unbiased = [&](double moment, double beta) {
    return moment / (1 - portable::pow(beta, static_cast<double>(state_.steps)));
  };
  state_.logarithm -= step.lr * unbiased(state_.mean, step.beta1) /
                      (std::sqrt(unbiased(state_.mean_square, step.beta2)) + step.epsilon);
}

Columns Temperature::save() const {
  Columns state;
  state.set("logarithm", Column::of(std::array{state_.logarithm}));
  state.set("adam.moments", Column::of(std::array{state_.mean, state_.mean_square}));
  state.set("adam.steps", Column::of(std::array{state_.steps}));
  return state;
}

void Temperature::load(const Columns& state) {
  start_from(state);
  const auto moments = state.get<double>("adam.moments", {2});
  state_.mean = moments[0];
  state_.mean_square = moments[1];
  state_.steps = state.get<std::int64_t>("adam.steps", {1}).front();
}

void Temperature::start_from(const Columns& state) {
  const double logarithm = state.get<double>("logarithm", {1}).front();
  if (settings_.is_tuned) state_.logarithm = logarithm;
}

}  // namespace rollq
