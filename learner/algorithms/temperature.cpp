#include "learner/algorithms/temperature.h"

#include <array>
#include <cmath>

namespace rollq {

Temperature::Temperature(const SacSettings& settings, int action_size)
    : settings_(settings),
      target_entropy_(settings.target_entropy.value_or(-action_size)),
      logarithm_(std::log(settings.temperature)) {}

double Temperature::value() const {
  return settings_.tune_temperature ? std::exp(logarithm_) : settings_.temperature;
}

void Temperature::tune(double entropy, const AdamStep& step) {
  if (!settings_.tune_temperature) return;
  const double gradient = entropy - target_entropy_;
  ++steps_;
  mean_ += (1 - step.beta1) * (gradient - mean_);
  mean_square_ += (1 - step.beta2) * (gradient * gradient - mean_square_);
  const auto unbiased = [&](double moment, double beta) {
    return moment / (1 - std::pow(beta, static_cast<double>(steps_)));
  };
  logarithm_ -= step.lr * unbiased(mean_, step.beta1) /
                (std::sqrt(unbiased(mean_square_, step.beta2)) + step.epsilon);
}

Columns Temperature::save() const {
  Columns state;
  const double logarithm = settings_.tune_temperature ? logarithm_ : std::log(value());
  state.set("logarithm", Column::of(std::array{logarithm}));
  state.set("adam.moments", Column::of(std::array{mean_, mean_square_}));
  state.set("adam.steps", Column::of(std::array{steps_}));
  return state;
}

void Temperature::load(const Columns& state) {
  start_from(state);
  const auto moments = state.get<double>("adam.moments", {2});
  mean_ = moments[0];
  mean_square_ = moments[1];
  steps_ = state.get<std::int64_t>("adam.steps", {1}).front();
}

void Temperature::start_from(const Columns& state) {
  logarithm_ = state.get<double>("logarithm", {1}).front();
}

}  // namespace rollq
