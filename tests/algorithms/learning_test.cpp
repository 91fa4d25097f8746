// Each task isolates one ability, and each is learnt from several seeds.
#include <numeric>

#include "tests/algorithms/configured.h"
#include "tests/algorithms/training_loop.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// Whether the last 100 training episodes average `target` before `most_steps` are used up.
bool reaches(JobSettings job, double target, std::int64_t most_steps) {
  job.seed = GENERATE(1, 2, 3);
  UNSCOPED_INFO("seed " << job.seed);
  TrainingLoop loop(job, {});
  while (loop.steps() < most_steps) {
    loop.update();
    const std::vector<double>& returns = loop.returns();
    if (returns.size() < 100) continue;
    if (std::accumulate(returns.end() - 100, returns.end(), 0.0) / 100 >= target) return true;
  }
  return false;
}

TEST_CASE("both algorithms learn to answer a cue, with and without lag") {
  JobSettings job{.algorithm = configured(GENERATE(as<std::string>(), "ppo", "pg")),
                  .env = {"Sleep-v0", R"({"step_ms": 0, "max_episode_steps": 1})"},
                  .model = {.hidden = {8}},
                  .rollout = {.envs = 16, .steps = 4, .lag = GENERATE(0, 2)},
                  .train = {.lr = Schedule::constant(0.02), .gamma = 0}};
  job.seed = GENERATE(1, 2, 3);
  TrainingLoop loop(job, {});
  for (int update = 0; update < 40; ++update) loop.update();
  CHECK(loop.evaluate() == 1);
  CHECK(std::accumulate(loop.returns().end() - 100, loop.returns().end(), 0.0) >= 90);
}

TEST_CASE("PPO's defaults assign credit over time: they solve CartPole-v1") {
  CHECK(reaches({.algorithm = configured("ppo"), .env = {"CartPole-v1"}}, 475, 200'000));
}

TEST_CASE("pg assigns credit over complete episodes: it solves CartPole-v0") {
  CHECK(reaches({.algorithm = configured("pg"),
                 .env = {"CartPole-v0"},
                 .rollout = {.batch_mode = BatchMode::complete_episodes},
                 .train = {.lr = Schedule::constant(0.005)}},
                195, 300'000));
}

TEST_CASE("PPO learns continuous actions: it swings the pendulum up") {
  CHECK(reaches({.algorithm = configured("ppo", "epochs=4"),
                 .env = {"Pendulum-v1"},
                 .model = {.observation_filter = FilterKind::mean_std},
                 .rollout = {.steps = 200},
                 .train = {.gamma = 0.95, .normalize_rewards = true}},
                -300, 300'000));
}

}  // namespace
}  // namespace rollq
