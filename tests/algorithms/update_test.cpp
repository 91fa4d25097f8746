// One update on a batch written by hand, with linear networks whose outputs are known.
#include <cmath>

#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/core/error.h"
#include "tests/algorithms/configured.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

JobSettings linear_job(const std::string& kind = "ppo") {
  JobSettings job{.algorithm = configured(kind, kind == "ppo" ? "epochs=1 gae_lambda=0.5" : ""),
                  .model = {.hidden = {}},
                  .rollout = {.lag = 0}};
  job.train.gamma = 0.5;
  return job;
}

/// Both actions are equally likely, and a state's value is its filtered observation.
std::unique_ptr<Algorithm> known_algorithm(const JobSettings& job,
                                           const BackendChoice& backend = {}) {
  auto algorithm = make_algorithm(job, small_seat(), backend);
  Columns state = algorithm->save();
  state.add<float>("trainer.actor.0.weight", {2, 1});
  if (job.algorithm.name() == "ppo") state.add<float>("trainer.critic.0.weight", {1, 1})[0] = 1;
  algorithm->load(state);
  return algorithm;
}

/// The first batch of formulas_test.cpp: its advantages are 3, 8, 0, -4 and 15.
Columns three_endings() {
  return made_rows({{0, {{2, 1}, {4, 2}}, SegmentEnd::truncated, 20},
                    {1, {{6, 3}, {8, 4}}, SegmentEnd::terminated, 99},
                    {2, {{10, 5}}, SegmentEnd::cut, 40}});
}

TEST_CASE("PPO's critic is trained towards the hand-computed targets") {
  const Metrics metrics = known_algorithm(linear_job())->update(three_endings(), 0);
  CHECK(metrics.at("value_loss") == Approx((9 + 64 + 0 + 16 + 225) / 5.0));
  // The targets are 5, 12, 6, 4 and 25, of variance 61.04; the advantages' is 43.44.
  CHECK(metrics.at("explained_variance") == Approx(1 - 43.44 / 61.04));
  CHECK(metrics.at("entropy") == Approx(std::log(2)));
  CHECK(metrics.at("kl") == Approx(0).margin(1e-6));
  CHECK(metrics.at("lag_kl") == 0);
  CHECK(metrics.at("clip_fraction") == 0);
}

TEST_CASE("the filter includes the batch, applies to final observations too, and is published") {
  JobSettings job = linear_job();
  job.model.observation_filter = FilterKind::mean_std;
  const auto algorithm = known_algorithm(job);
  CHECK(algorithm->policy().filter == ObservationFilter());
  // Filtered, the observations are -1 and 1 and the final one is 4: the TD errors are 1.5 and 1.
  const Metrics metrics =
      algorithm->update(made_rows({{0, {{3, 0}, {7, 0}}, SegmentEnd::truncated, 13}}), 0);
  CHECK(metrics.at("value_loss") == Approx((1.75 * 1.75 + 1) / 2));
  CHECK(algorithm->policy().filter == ObservationFilter{{5}, {0.5F}});
  CHECK(algorithm->policy().version == 1);
}

TEST_CASE("rows of an older policy are reweighted, and not clipped for being old") {
  JobSettings job = linear_job(GENERATE(as<std::string>(), "ppo", "pg"));
  job.rollout.lag = 1;
  // The advantages are 1 and -1, and the weights 0.5 / 0.25 and 0.5 / 0.75.
  const Metrics metrics = known_algorithm(job)->update(
      made_rows({{0, {{0, 1, 0, 0.25F}}}, {1, {{0, 0, 1, 0.75F}}}}), 0);
  const double objective = job.algorithm.name() == "ppo" ? 1 : std::log(0.5);
  CHECK(metrics.at("policy_loss") == Approx(-objective * (2 - 2.0 / 3) / 2));
  CHECK(metrics.at("lag_kl") == Approx((2 + 2.0 / 3 - 2 - std::log(4.0 / 3)) / 2));
}

TEST_CASE("the learning rate follows its schedule, and moves the policy towards reward") {
  JobSettings job = linear_job(GENERATE(as<std::string>(), "ppo", "pg"));
  job.train.lr = {0.5, 0.1, 100};
  const auto [steps, lr] = GENERATE(table<int, double>({{0, 0.5}, {25, 0.4}, {900, 0.1}}));
  const auto algorithm = known_algorithm(job);
  const Columns rows = made_rows({{0, {{0, 1, 1}}}, {1, {{0, 0, 0}}}});
  CHECK(algorithm->update(rows, steps).at("lr") == Approx(lr));
  // Adam's first step is the learning rate, whatever the gradient's size.
  const Policy policy = algorithm->policy();
  CHECK(policy.weights.get<float>("actor.0.bias")[1] == Approx(lr).epsilon(1e-3));
}

TEST_CASE("the clip and the entropy bonus follow their schedules") {
  JobSettings job = linear_job();
  set_keys(job.algorithm, "epochs=4");
  job.train.lr = Schedule::constant(0.1);
  const Columns rows = made_rows({{0, {{0, 1, 1}}}, {1, {{0, 0, 0}}}});
  SECTION("clip") {
    set_keys(job.algorithm, "clip={start=10,end=0.01,steps=100}");
    CHECK(known_algorithm(job)->update(rows, 0).at("clip_fraction") == 0);
    CHECK(known_algorithm(job)->update(rows, 100).at("clip_fraction") == Approx(0.75));
  }
  SECTION("entropy") {
    job.train.entropy = {0, 100, 100};
    CHECK(known_algorithm(job)->update(rows, 100).at("entropy") >
          known_algorithm(job)->update(rows, 0).at("entropy"));
  }
}

TEST_CASE("each epoch takes every row once, in even parts") {
  JobSettings job = linear_job();
  job.train.lr = Schedule::constant(0);
  set_keys(job.algorithm, "epochs=3");
  const auto [minibatch, parts] = GENERATE(table<int, int>({{1, 5}, {2, 3}, {4, 2}, {999, 1}}));
  set_keys(job.algorithm, fmt::format("minibatch={}", minibatch));
  const auto algorithm = known_algorithm(job);
  CHECK(algorithm->update(three_endings(), 0).at("value_loss") == Approx(314 / 5.0));
  CHECK(algorithm->save().get<std::int64_t>("trainer.adam.steps")[0] == 3 * parts);
}

/// Each back end, and LibTorch also as a GPU runs it.
std::vector<BackendChoice> each_backend() {
  if (!torch_installed()) return {{}};
  return {{}, {.backend = Backend::torch}, {.backend = Backend::torch, .graphs = true}};
}

/// The critic after the first step on three_endings, which is `lr` against each gradient's sign.
double value_after_one_step(double observation, double lr) { return (1 + lr) * observation + lr; }

TEST_CASE("a later epoch aims at the targets of the present critic, if they are recomputed") {
  constexpr double kRate = 0.25;
  JobSettings job = linear_job();
  job.train.lr = Schedule::constant(kRate);
  job.train.max_gradient_norm = 0;
  set_keys(job.algorithm, "epochs=2 recompute_advantages=true");
  const auto value = [&](double observation) { return value_after_one_step(observation, kRate); };
  const auto error = [&](double from, double reward, double later) {
    return reward + 0.5 * later - value(from);
  };
  const std::array advantages{error(2, 1, value(4)) + 0.25 * error(4, 2, value(20)),
                              error(4, 2, value(20)), error(6, 3, value(8)) + 0.25 * error(8, 4, 0),
                              error(8, 4, 0), error(10, 5, value(40))};
  double squares = 0;
  for (const double advantage : advantages) squares += advantage * advantage;
  for (const BackendChoice& backend : each_backend()) {
    const Metrics metrics = known_algorithm(job, backend)->update(three_endings(), 0);
    CHECK(metrics.at("value_loss") == Approx((314 + squares) / 10).epsilon(1e-4));
    // The proximal policy and the metrics from before the update stay as they were.
    CHECK(metrics.at("kl") > 0.01);
    CHECK(metrics.at("explained_variance") == Approx(1 - 43.44 / 61.04));
  }
}

TEST_CASE("a value that has moved further than value_clip is judged where it was clipped") {
  constexpr double kRate = 0.25;
  JobSettings job = linear_job();
  job.train.lr = Schedule::constant(kRate);
  job.train.max_gradient_norm = 0;
  set_keys(job.algorithm, "epochs=2 value_clip=1");
  double squares = 0;
  for (const auto& [before, target] :
       std::map<double, double>{{2, 5}, {4, 12}, {6, 6}, {8, 4}, {10, 25}}) {
    const double value = value_after_one_step(before, kRate);
    const double clipped = before + std::clamp(value - before, -1.0, 1.0);
    squares += std::max(std::pow(value - target, 2), std::pow(clipped - target, 2));
  }
  for (const BackendChoice& backend : each_backend()) {
    CHECK(known_algorithm(job, backend)->update(three_endings(), 0).at("value_loss") ==
          Approx((314 + squares) / 10).epsilon(1e-4));
  }
}

TEST_CASE("an update ends after the first epoch whose KL divergence is above target_kl") {
  JobSettings job = linear_job();
  job.train.lr = Schedule::constant(0.1);
  const Columns rows = made_rows({{0, {{0, 1, 1}}}, {1, {{0, 0, 0}}}});
  for (const BackendChoice& backend : each_backend()) {
    // The first epoch's only step is taken at the proximal policy.
    set_keys(job.algorithm, "epochs=2 target_kl=0");
    const auto two_epochs = known_algorithm(job, backend);
    const Metrics expected = two_epochs->update(rows, 0);
    set_keys(job.algorithm, "epochs=9 target_kl=1e-4");
    const auto stopped = known_algorithm(job, backend);
    const Metrics metrics = stopped->update(rows, 0);
    CHECK(metrics.at("epochs") == 2);
    CHECK(stopped->weights() == two_epochs->weights());
    for (const auto& [name, value] : expected) CHECK(metrics.at(name) == Approx(value));
    set_keys(job.algorithm, "target_kl=100");
    CHECK(known_algorithm(job, backend)->update(rows, 0).at("epochs") == 9);
  }
}

TEST_CASE("a step of AdamW has the job's epsilon, its weight decay and the critic's own rate") {
  JobSettings job = linear_job();
  job.train.lr = Schedule::constant(0.1);
  job.train.critic_lr = {0.1, 0.5, 100};
  job.train.adam_epsilon = 0.5;
  job.train.weight_decay = 2;
  for (const BackendChoice& backend : each_backend()) {
    const auto algorithm = known_algorithm(job, backend);
    Columns state = algorithm->save();
    std::ranges::fill(state.add<float>("trainer.actor.0.bias", {2}), 3);
    algorithm->load(state);
    const Columns before = algorithm->weights();
    algorithm->update(three_endings(), 50);
    const Columns after = algorithm->save();
    for (const auto& [name, column] : before) {
      const double lr = name.starts_with("critic.") ? 0.3 : 0.1;
      const double gradient = after.get<float>("trainer.adam.m." + name)[0] / 0.1;
      const double expected =
          column.as<float>()[0] * (1 - lr * 2) - lr * gradient / (std::abs(gradient) + 0.5);
      CAPTURE(name);
      CHECK(after.get<float>("trainer." + name)[0] == Approx(expected).margin(1e-6));
    }
  }
}

TEST_CASE("a batch of one row is learnt from") {
  const auto algorithm = known_algorithm(linear_job(GENERATE(as<std::string>(), "ppo", "pg")));
  CHECK(algorithm->update(made_rows({{0, {{1, 1}}}}), 0).at("policy_loss") == 0);
}

TEST_CASE("a loss that is no longer finite stops training and says what to change") {
  JobSettings job = linear_job(GENERATE(as<std::string>(), "ppo", "pg"));
  job.train.reward_scale = 1e30;
  const Columns rows = made_rows({{0, {{1, 1e30F}, {2, 0}}}});
  CHECK_THROWS_WITH(known_algorithm(job)->update(rows, 0),
                    says("loss became NaN or infinite in update 1") && says("train.lr") &&
                        says("train.reward_scale (now 1e+30)"));
}

}  // namespace
}  // namespace rollq
