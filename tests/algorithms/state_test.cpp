#include "lib/backends/backend.h"
#include "lib/core/error.h"
#include "lib/job/seat_model.h"
#include "tests/algorithms/configured.h"
#include "tests/algorithms/training_loop.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// With everything on that has a state.
JobSettings stateful_job(const std::string& kind, const std::string& env = "CartPole-v1") {
  return {
      .algorithm = configured(kind, kind == "ppo" ? "epochs=2 minibatch=150" : ""),
      .env = {env, R"({"max_episode_steps": 45})"},
      .model = {.hidden = {9, 7}, .observation_filter = FilterKind::mean_std},
      .rollout = {.envs = 7, .steps = 40, .lanes = 3},
      .train = {.lr = {1e-2, 1e-3, 2000}, .entropy = {0.1, 0, 1500}, .normalize_rewards = true}};
}

Columns trained_state(const JobSettings& job) {
  TrainingLoop loop(job, {});
  loop.update();
  return loop.algorithm().save();
}

std::unique_ptr<Algorithm> fresh(JobSettings job) {
  job.seed = 99;
  return make_algorithm(job, only_seat(env_spec(job.env)), {});
}

TEST_CASE("N updates, a restart with other threads and N more equal 2N updates") {
  JobSettings job = stateful_job(GENERATE(as<std::string>(), "ppo", "pg"),
                                 GENERATE(as<std::string>(), "CartPole-v1", "Pendulum-v1"));
  job.rollout.batch_mode = GENERATE(BatchMode::truncate_episodes, BatchMode::complete_episodes);
  const Backend backend = GENERATE(Backend::fused, Backend::torch);
  if (backend == Backend::torch && !torch_installed()) return;

  TrainingLoop whole(job, {backend});
  TrainingLoop resumed(job, {backend});
  for (int update = 0; update < 6; ++update) {
    if (update == 3) resumed.restart({.backend = backend, .threads = 2});
    REQUIRE(resumed.update() == whole.update());
  }
  CHECK(resumed.algorithm().save() == whole.algorithm().save());
  CHECK(resumed.algorithm().policy().version == 6);
}

TEST_CASE("a saved state and a policy do not change with later updates") {
  TrainingLoop loop(stateful_job("ppo"), {});
  loop.update();
  const Columns state = loop.algorithm().save();
  const Policy policy = loop.algorithm().policy();
  const Bytes state_bytes = encode_columns(state);
  const Bytes policy_bytes = encode_policy(policy);
  loop.update();
  CHECK(encode_columns(state) == state_bytes);
  CHECK(encode_policy(policy) == policy_bytes);
  CHECK(encode_policy(loop.algorithm().policy()) != policy_bytes);
}

TEST_CASE("a new job takes an old one's weights and filter, and nothing else") {
  const JobSettings before = stateful_job(GENERATE(as<std::string>(), "ppo", "pg"));
  const JobSettings now = stateful_job(GENERATE(as<std::string>(), "ppo", "pg"));
  const Columns old = trained_state(before);
  const auto algorithm = fresh(now);
  const Columns untouched = algorithm->save();
  algorithm->start_from(old);

  const Columns state = algorithm->save();
  REQUIRE(state.size() == untouched.size());
  for (const auto& [name, column] : state) {
    const bool taken = name.starts_with("trainer.actor.") || name.starts_with("filter.") ||
                       (name.starts_with("trainer.critic.") && before.algorithm.name() == "ppo");
    CAPTURE(name);
    CHECK(column == (taken ? old : untouched).at(name));
  }
}

TEST_CASE("a critic is taken only by a job whose own has the same layer normalisation") {
  JobSettings before = stateful_job("ppo");
  JobSettings now = before;
  before.model.layer_norm = GENERATE(LayerNorm::none, LayerNorm::critic);
  now.model.layer_norm = GENERATE(LayerNorm::none, LayerNorm::critic);
  const Columns old = trained_state(before);
  const auto algorithm = fresh(now);
  algorithm->start_from(old);
  CHECK((algorithm->save().at("trainer.critic.0.weight") == old.at("trainer.critic.0.weight")) ==
        (before.model.layer_norm == now.model.layer_norm));
}

TEST_CASE("a job without a filter keeps the one that its first weights need, fixed") {
  JobSettings job = stateful_job("ppo");
  const Columns old = trained_state(job);
  job.model.observation_filter = FilterKind::none;
  TrainingLoop loop(job, {});
  loop.algorithm().start_from(old);
  loop.update();
  CHECK(loop.algorithm().save().under("filter.") == old.under("filter."));
  CHECK(loop.algorithm().policy().filter.mean.size() == 4);
}

TEST_CASE("a filter is not put in front of weights that learnt without one") {
  const JobSettings job = stateful_job("ppo");
  JobSettings unfiltered = job;
  unfiltered.model.observation_filter = FilterKind::none;
  CHECK_THROWS_WITH(fresh(job)->start_from(trained_state(unfiltered)),
                    says("model.observation_filter = \"none\""));
}

TEST_CASE("the state of another model is refused, naming both") {
  JobSettings job = stateful_job("ppo");
  const Columns old = trained_state(job);
  std::string own;
  SECTION("fewer layers") {
    job.model.hidden = {9};
    own = "4 inputs, tanh layers [9] and";
  }
  SECTION("another activation") {
    job.model.activation = Activation::relu;
    own = "4 inputs, relu layers [9, 7]";
  }
  SECTION("other spaces") {
    job.env.id = "Pendulum-v1";
    own = "3 inputs, tanh layers [9, 7] and 1 continuous";
  }
  const std::string saved = "has 4 inputs, tanh layers [9, 7] and 2 discrete actions, but";
  CHECK_THROWS_WITH(fresh(job)->start_from(old), says(saved) && says(own));
  CHECK_THROWS_AS(fresh(job)->load(old), FormatError);
}

TEST_CASE("one algorithm does not resume from another's state") {
  const JobSettings ppo = stateful_job("ppo");
  const JobSettings pg = stateful_job("pg");
  CHECK_THROWS_AS(fresh(ppo)->load(trained_state(pg)), FormatError);
  CHECK_THROWS_AS(fresh(pg)->load(trained_state(ppo)), FormatError);
}

}  // namespace
}  // namespace rollq
