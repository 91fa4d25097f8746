#include <cmath>

#include "lib/algorithms/algorithm.h"
#include "lib/algorithms/iql/iql_update.h"
#include "lib/backends/backend.h"
#include "lib/batch/recorder.h"
#include "lib/batch/rows.h"
#include "tests/algorithms/configured.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

const Seat kTwoStepSeat{"agent", FlatSpace::box({0}, {1}), FlatSpace::box({-3}, {3})};

/// What the second of two steps pays. The first pays nothing.
double second_reward(double action) { return std::clamp(action, -1.0, 1.0); }

/// Each observation is its step's number. Actions are even over [-reach, reach].
Columns two_step_rows(int episodes, double reach) {
  const std::uint32_t env = 0;
  const float zero = 0;
  Recorder recorder(kTwoStepSeat, 1, 0);
  RandomStream random(1);
  for (int episode = 0; episode < episodes; ++episode) {
    for (const float seen : {0.0F, 1.0F}) {
      const auto action = static_cast<float>(
          seen == 0 ? random.uniform(-reach, reach) : reach * ((2.0 * episode + 1) / episodes - 1));
      const auto reward = static_cast<float>(seen * second_reward(action));
      recorder.add_decisions({{&env, 1}, {&seen, 1}, {}, {&action, 1}, {&zero, 1}});
      recorder.add_rewards({&reward, 1});
    }
    recorder.end_segment(env, episode, SegmentEnd::terminated, {&zero, 1});
  }
  return recorder.rows();
}

JobSettings small_iql_job() {
  JobSettings job = job_defaults("iql");
  job.model.hidden = {32};
  job.model.observation_filter = FilterKind::none;
  job.train.gamma = 0.5;
  job.train.lr = {0.02, 0, 1500};
  set_keys(job.algorithm, "minibatch=128 expectile=0.9 inverse_temperature=2 tau=0.1");
  return job;
}

/// The one output of a network whose weights are under `prefix`.
float output_of(const ModelSpec& model, const Columns& weights, const std::string& prefix,
                const std::vector<float>& inputs) {
  const auto trainer = make_trainer(model, {Backend::fused});
  trainer->load(weights.under(prefix));
  Columns staged;
  staged.set(staged::kObservation, Column::of(inputs, {1, std::ssize(inputs)}));
  trainer->stage(staged);
  float output = 0;
  trainer->forward({.scores = {&output, 1}});
  return output;
}

TEST_CASE("IQL's two weights are those of the paper") {
  const IqlSettings iql{.expectile = 0.8, .inverse_temperature = 3, .max_weight = 100};
  for (const float u : {-50.0F, -1.0F, -0.01F, 0.0F, 0.3F, 1.5F, 1.6F, 1e6F}) {
    CHECK(expectile_weight(u, iql) == Approx(std::abs(0.8 - (u < 0 ? 1 : 0))));
    CHECK(cloning_weight(u, iql) == Approx(std::min(std::exp(3.0 * u), 100.0)).margin(1e-30));
  }
}

TEST_CASE("IQL finds the expectile, backs it up, and clones with the weights that follow") {
  constexpr int kEpisodes = 256;
  // With a reach of 2, half of the drawn actions are past their bounds.
  const double reach = GENERATE(1.0, 2.0);
  const JobSettings job = small_iql_job();
  const auto iql = make_algorithm(job, kTwoStepSeat, {Backend::fused});
  const Columns rows = two_step_rows(kEpisodes, reach);
  for (int update = 0; update < 300; ++update) iql->update(rows, 5 * update);

  const auto mean_of = [&](const auto& term) {
    double sum = 0;
    for (int i = 0; i < kEpisodes; ++i) sum += term(reach * ((2.0 * i + 1) / kEpisodes - 1));
    return sum / kEpisodes;
  };
  double expectile = 0;
  for (int round = 0; round < 1000; ++round) {
    expectile += mean_of([&](double action) {
      const double u = second_reward(action) - expectile;
      return (u < 0 ? 0.1 : 0.9) * u;
    });
  }
  const auto weight = [&](double action) {
    return std::exp(2 * (second_reward(action) - expectile));
  };
  const double cloned =
      mean_of([&](double action) { return weight(action) * action; }) / mean_of(weight);

  const ModelSpec actor = iql->policy().model;
  const Columns weights = iql->weights();
  const auto value = [&](float seen) {
    return output_of(state_value_model(actor), weights, "state_value.", {seen});
  };
  CHECK(value(1) == Approx(expectile).margin(0.03));
  CHECK(value(0) == Approx(0.5 * expectile).margin(0.03));
  CHECK(output_of(critic_model(actor), weights, "critics.1.", {1, -0.5F}) ==
        Approx(-0.5).margin(0.05));
  CHECK(output_of(actor, iql->policy().weights, "", {1}) == Approx(cloned).margin(0.05));
}

TEST_CASE("IQL goes on exactly from its state, and learns alike on both back ends") {
  const JobSettings job = small_iql_job();
  const Columns rows = two_step_rows(100, 2);
  const auto whole = make_algorithm(job, kTwoStepSeat, {Backend::fused});
  whole->update(rows, 0);
  const Columns halfway = whole->save();
  const Metrics metrics = whole->update(rows, 200);
  CHECK(metrics.at("gradient_steps") == 4);

  const auto resumed = make_algorithm(job, kTwoStepSeat, {Backend::fused});
  resumed->load(halfway);
  resumed->update(rows, 200);
  CHECK(resumed->save() == whole->save());

  const auto started = make_algorithm(job, kTwoStepSeat, {Backend::fused});
  started->start_from(whole->save());
  CHECK(started->weights() == whole->weights());

  if (!torch_installed()) return;
  const auto in_torch = make_algorithm(job, kTwoStepSeat, {Backend::torch});
  in_torch->load(halfway);
  for (const auto& [name, value] : in_torch->update(rows, 200)) {
    CAPTURE(name);
    CHECK(value == Approx(metrics.at(name)).epsilon(1e-3).margin(1e-5));
  }
}

}  // namespace
}  // namespace rollq
