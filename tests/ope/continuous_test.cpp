// Estimates of continuous policies, against what they earn in a simulation.

#include <cmath>

#include "lib/batch/recorder.h"
#include "lib/batch/rows.h"
#include "lib/ope/estimate.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

constexpr int kCartSteps = 8;
constexpr double kCartGamma = 0.9;
constexpr float kCartNoise = 0.8F;

/// A cart is pushed along a line, and is paid for staying near 0. It draws `gain` times its place
/// plus `noise` times a normal number, and the push is that within its bounds.
Log cart_log(double gain, double noise, int episodes, float bound = 1) {
  const Seat seat{"agent", FlatSpace::box({-INFINITY}, {INFINITY}),
                  FlatSpace::box({-bound}, {bound})};
  const std::uint32_t env = 0;
  const float zero = 0;
  Recorder recorder(seat, 1, 0);
  RandomStream random(episodes);
  for (int episode = 0; episode < episodes; ++episode) {
    auto place = static_cast<float>(random.uniform(-2, 2));
    for (int step = 0; step < kCartSteps; ++step) {
      const auto drawn = static_cast<float>(gain * place + noise * random.normal());
      recorder.add_decisions({{&env, 1}, {&place, 1}, {}, {&drawn, 1}, {&zero, 1}});
      place = 0.9F * place + 0.6F * std::clamp(drawn, -bound, bound);
      const float reward = 2 - std::abs(place);
      recorder.add_rewards({&reward, 1});
    }
    recorder.end_segment(env, episode, SegmentEnd::truncated, {&place, 1});
  }
  return {.seat = seat, .rows = recorder.rows(), .probability_fault = "none is logged"};
}

double cart_value(double gain, double noise) {
  constexpr int kEpisodes = 5000;
  const Log log = cart_log(gain, noise, kEpisodes);
  double sum = 0;
  for (int step = 0; const float reward : log.rows.get<float>(row::kReward)) {
    sum += std::pow(kCartGamma, step++ % kCartSteps) * reward;
  }
  return sum / kEpisodes;
}

Policy cart_policy(float gain) {
  Policy policy{.model = {.inputs = {{.size = 1}}, .heads = {{Head::gaussian, 1}}}};
  policy.weights.set("actor.0.weight", Column::of(std::vector{gain}, {1, 1}));
  policy.weights.add<float>("actor.0.bias", {1});
  policy.weights.set("actor.log_std", Column::of(std::vector{std::log(kCartNoise)}));
  return policy;
}

JobSettings cart_job() {
  JobSettings settings;
  settings.train.gamma = kCartGamma;
  settings.estimate.resamples = 100;
  return settings;
}

TEST_CASE("the direct method finds what a continuous policy earns, greedy or drawing") {
  const Log log = cart_log(0, 1, 2000);
  JobSettings settings = cart_job();
  settings.evaluation.greedy = GENERATE(true, false);
  const double exact = cart_value(-1.5, settings.evaluation.greedy ? 0 : kCartNoise);
  const Estimate estimate = estimate_policy(cart_policy(-1.5), log, settings);
  // These are further from each other, and from the logging policy's, than the estimate may err.
  REQUIRE(cart_value(-1.5, 0) > 1.1 * cart_value(-1.5, kCartNoise));
  REQUIRE(exact > 1.3 * estimate.behaviour.value);
  CHECK(estimate.dm.value == Approx(exact).epsilon(0.03));
  CHECK(estimate.settled);
  CHECK(estimate.warnings.empty());
  CHECK(metrics_of(estimate).contains("estimate.dm"));
  CHECK_FALSE(metrics_of(estimate).contains("estimate.dr"));
}

TEST_CASE("an estimate says when a continuous policy leaves the range of the logged actions") {
  JobSettings settings = cart_job();
  settings.estimate.max_rounds = 1;
  const Log timid = cart_log(0, 0.1, 50, INFINITY);
  const Estimate estimate = estimate_policy(cart_policy(-1.5), timid, settings);
  CHECK_THAT(estimate.warnings.at(0), says("outside the range of the logged ones"));
  settings.estimate.epsilon = 0.1;
  CHECK_THROWS_WITH(estimate_policy(cart_policy(-1.5), timid, settings), says("discrete actions"));
}

}  // namespace
}  // namespace rollq
