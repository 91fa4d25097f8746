#include "lib/model/actor.h"

#include <array>
#include <cmath>
#include <numbers>

#include "tests/support/catch.h"

namespace rollq {
namespace {

constexpr int kDraws = 20'000;

TEST_CASE("choices are drawn with the probabilities of the softmax") {
  const std::array<float, 4> chances{0.2F, 0.5F, 0, 0.3F};
  std::array<float, 4> logits{};
  // The offset would overflow a softmax that did not subtract the largest logit.
  for (std::size_t i = 0; i < 4; ++i) logits[i] = 100 + std::log(chances[i]);
  const ModelSpec spec{.outputs = 4};
  std::array random{RandomStream(1)};
  std::array<std::int32_t, 1> choice{};
  std::array<float, 1> log_prob{};
  std::array<double, 4> shares{};
  double worst = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    choose_actions(spec, logits, {}, {.random = random}, {choice, {}, log_prob});
    shares.at(choice[0]) += 1.0 / kDraws;
    worst = std::max<double>(worst, std::abs(std::exp(log_prob[0]) - chances.at(choice[0])));
  }
  CHECK(worst < 1e-5);
  CHECK(shares[2] == 0);
  for (std::size_t i = 0; i < 4; ++i) CHECK(shares[i] == Approx(chances[i]).margin(0.015));

  choose_actions(spec, logits, {}, {}, {choice, {}, log_prob});
  CHECK(choice[0] == 1);
}

TEST_CASE("continuous actions are Gaussian, with their density reported") {
  const ModelSpec spec{.outputs = 2, .head = Head::gaussian};
  const std::array<float, 2> means{1, -3};
  const std::array<float, 2> deviations{0.5F, 3};
  const std::array log_std{std::log(deviations[0]), std::log(deviations[1])};
  std::array random{RandomStream(1)};
  std::array<float, 2> action{};
  std::array<float, 1> log_prob{};
  std::array<double, 2> first{};
  std::array<double, 2> second{};
  double worst = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    choose_actions(spec, means, log_std, {.random = random}, {{}, action, log_prob});
    double density = 1;
    for (std::size_t i = 0; i < 2; ++i) {
      const double z = (action[i] - means[i]) / deviations[i];
      density *= std::exp(-z * z / 2) / (deviations[i] * std::sqrt(2 * std::numbers::pi));
      first[i] += z / kDraws;
      second[i] += z * z / kDraws;
    }
    worst = std::max(worst, std::abs(std::log(density) - log_prob[0]));
  }
  CHECK(worst < 1e-4);
  for (const double mean : first) CHECK(mean == Approx(0).margin(0.03));
  for (const double variance : second) CHECK(variance == Approx(1).margin(0.05));

  choose_actions(spec, means, log_std, {}, {{}, action, log_prob});
  CHECK(action == means);
}

TEST_CASE("first weights follow the layout and the seed") {
  const ModelSpec spec{3, {5}, 2, Activation::tanh, Head::gaussian, /*critic=*/true};
  const Columns weights = initial_weights(spec, 1, -1);
  std::string layout;
  for (const auto& [name, column] : weights) {
    layout += name + " " + describe(column.dtype(), column.shape()) + "; ";
  }
  CHECK(layout ==
        "actor.0.weight f32[5, 3]; actor.0.bias f32[5]; actor.1.weight f32[2, 5]; "
        "actor.1.bias f32[2]; actor.log_std f32[2]; critic.0.weight f32[5, 3]; "
        "critic.0.bias f32[5]; critic.1.weight f32[1, 5]; critic.1.bias f32[1]; ");
  CHECK(weights.get<float>("actor.log_std")[1] == -1);
  CHECK(weights == initial_weights(spec, 1, -1));
  CHECK_FALSE(weights == initial_weights(spec, 2, -1));
  CHECK_FALSE(weights.at("actor.0.weight") == weights.at("critic.0.weight"));
}

}  // namespace
}  // namespace rollq
