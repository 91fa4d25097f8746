#include "lib/model/actor.h"

#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "lib/model/scores.h"
#include "lib/model/squashed.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

constexpr int kDraws = 20'000;

TEST_CASE("choices are drawn with the probabilities of the softmax") {
  const std::array<float, 4> chances{0.2F, 0.5F, 0, 0.3F};
  std::array<float, 4> logits{};
  // The offset would overflow a softmax that did not subtract the largest logit.
  for (std::size_t i = 0; i < 4; ++i) logits[i] = 100 + std::log(chances[i]);
  const ModelSpec spec{.heads = {{Head::categorical, 4}}};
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
  const ModelSpec spec{.heads = {{Head::gaussian, 2}}};
  std::array<float, 2> means{1, -3};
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

TEST_CASE("exploration draws only allowed actions, as often as it says and as estimates assume") {
  const ModelSpec spec{.heads = {{GENERATE(Head::action_values, Head::dueling), 4}}};
  // The highest value is forbidden, and the first of the next two wins.
  const std::array<std::uint8_t, 4> mask{1, 0, 1, 1};
  const std::vector<float> chances{0.1F, 0, 0.8F, 0.1F};
  std::array random{RandomStream(1)};
  std::array<std::int32_t, 1> choice{};
  std::array<float, 1> log_prob{};
  std::vector<float> scores(4);
  const auto choose = [&](const ActorInput& in, std::vector<float> outputs = {-3, 50, 3, 3, 11}) {
    outputs.resize(spec.last_width());
    choose_actions(spec, outputs, {}, in,
                   {.choices = choice, .log_probs = log_prob, .scores = scores});
  };
  std::array<double, 4> shares{};
  double worst = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    choose({.random = random, .masks = mask, .exploration = 0.3F});
    shares.at(choice[0]) += 1.0 / kDraws;
    worst = std::max<double>(worst, std::abs(std::exp(log_prob[0]) - chances.at(choice[0])));
  }
  CHECK(worst < 1e-6);
  CHECK(shares[1] == 0);
  const float offset = spec.head() == Head::dueling ? 10 : 0;
  CHECK(scores == std::vector{offset - 3, kMaskedLogit, offset + 3, offset + 3});
  to_probabilities(spec, {.exploration = 0.3F}, scores);
  for (std::size_t i = 0; i < 4; ++i) {
    CHECK(shares[i] == Approx(chances[i]).margin(0.015));
    CHECK(scores[i] == Approx(chances[i]));
  }

  choose({.masks = mask, .exploration = 1});
  CHECK(choice[0] == 2);
  CHECK(log_prob[0] == 0);
  to_probabilities(spec, {.greedy = true, .exploration = 1}, scores);
  CHECK(scores == std::vector<float>{0, 0, 1, 0});

  choose({.masks = mask}, {-4e9F, 0, -3e9F, -2e9F, -3e9F});
  CHECK(choice[0] == 3);
  choose({.random = random, .exploration = 1}, {0, std::nanf(""), 0, 0, 0});
  CHECK(std::isnan(log_prob[0]));
  CHECK_THROWS_WITH(choose({.masks = std::array<std::uint8_t, 4>{}}), says("allows no action"));
}

TEST_CASE("the probabilities of logits are the softmax of those allowed") {
  std::vector<float> scores{100, 200, 100 + std::log(3.0F), 1, 1, 1};
  const ModelSpec spec{.heads = {{Head::categorical, 3}}};
  to_probabilities(spec, {},
                   to_scores(spec, std::array<std::uint8_t, 6>{1, 0, 1, 1, 1, 1}, scores));
  const std::array chances{0.25, 0.0, 0.75, 1.0 / 3, 1.0 / 3, 1.0 / 3};
  for (std::size_t i = 0; i < scores.size(); ++i) CHECK(scores[i] == Approx(chances[i]));
}

TEST_CASE("squashed actions fall where their reported density says, with or without exploration") {
  const ModelSpec spec{.heads = {{Head::squashed, 2}}};
  const float exploration = GENERATE(0.0F, 0.25F, 1.0F);
  std::array<float, 4> outputs{0.5F, -0.2F, -0.7F, -0.3F};
  const auto density = [&](double x, double y) {
    const auto of = [&](double action, std::size_t i) {
      const double deviation = std::exp(outputs[2 + i]);
      const double z = (std::atanh(action) - outputs[i]) / deviation;
      return std::exp(-z * z / 2) / (deviation * std::sqrt(2 * std::numbers::pi)) /
             (1 - action * action);
    };
    return (1 - exploration) * of(x, 0) * of(y, 1) + exploration / 4;
  };
  std::array random{RandomStream(1)};
  std::array<float, 2> action{};
  std::array<float, 1> log_prob{};
  double worst = 0;
  // The mean of 1 / density over the draws that fall in a region is its area.
  double area = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    choose_actions(spec, outputs, {}, {.random = random, .exploration = exploration},
                   {{}, action, log_prob});
    if (std::abs(action[0] - 0.4F) > 0.4F || std::abs(action[1]) > 0.75F) continue;
    worst = std::max(worst, std::abs(std::log(density(action[0], action[1])) - log_prob[0]));
    area += std::exp(-log_prob[0]) / kDraws;
  }
  CHECK(worst < 1e-4);
  CHECK(area == Approx(0.8 * 1.5).epsilon(0.04));

  choose_actions(spec, outputs, {}, {.exploration = exploration}, {{}, action, log_prob});
  CHECK(action[0] == Approx(std::tanh(0.5)));
  CHECK(action[1] == Approx(std::tanh(-0.2)));
}

TEST_CASE(
    "a squashed Gaussian's gradients are its differences, and it stays finite when saturated") {
  const float mean = GENERATE(-0.5F, 1.25F, 40.0F);
  const float log_std = GENERATE(-25.0F, -1.0F, 0.5F, 3.0F);
  CAPTURE(mean, log_std);
  constexpr double kNoise = -0.3;
  constexpr float kStep = 0x1p-10F;
  const auto loss = [&](float more_mean, float more_log_std) {
    const SquashedDraw draw =
        SquashedGaussian(mean + more_mean, log_std + more_log_std).draw(kNoise);
    return 3 * draw.action + 0.7 * draw.log_prob;
  };
  const SquashedGaussian gaussian(mean, log_std);
  const SquashedGrads grads = gaussian.grads(gaussian.draw(kNoise), 3, 0.7);
  CHECK(grads.mean == Approx((loss(kStep, 0) - loss(-kStep, 0)) / (2 * kStep)).margin(1e-5));
  CHECK(grads.log_std == Approx((loss(0, kStep) - loss(0, -kStep)) / (2 * kStep)).margin(1e-5));
}

TEST_CASE("first weights follow the layout and the seed") {
  const ModelSpec spec{{{3}}, {5}, {{Head::gaussian, 2}}, Activation::tanh, /*critic=*/true};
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
