#include "lib/jobfile/job_file.h"

#include <cmath>
#include <numbers>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

const std::string kSmallestJob = R"(algorithm = "ppo"
[env]
id = "CartPole-v1"
[stop]
steps = 1e6
)";

JobSettings job_with(const std::vector<std::string>& overrides, const std::string& more = "") {
  return parse_job(kSmallestJob + more, "job.toml", overrides);
}

}  // namespace

TEST_CASE("each key reaches its own setting, also through the resolved file") {
  const JobSettings read = parse_job(R"(
    algorithm = "ppo"
    name = "=a \"run\""
    seed = 9007199254740993
    priority = -2
    env = { id = "Sleep-v0", params = { step_ms = 3 } }
    checkpoint = { interval = "90s", every = 5, keep = 6 }
    evaluation = { every = 7, episodes = 8, greedy = false, params = { step_ms = 0.5 } }
    stop = { steps = 1e6, updates = 9, return_mean = -0.5, time = "2h" }
    [model]
    hidden = [3, 5]
    activation = "elu"
    observation_filter = "mean_std"
    log_std = -1
    init_from = "/runs/old"
    [rollout]
    envs = 10
    steps = 11
    lanes = 5
    lag = 2
    batch_mode = "complete_episodes"
    resource_class = "far"
    cpus = 1.5
    gpus = 0.1
    max_tasks = 12
    [train]
    lr = { start = 3e-4, end = 1e-5, steps = 1e5 }
    gamma = 0.9
    entropy = 0.02
    max_gradient_norm = 4
    reward_scale = 0.3
    normalize_rewards = true
    device = "cuda"
    backend = "torch"
    cpus = 13
    gpus = 0.25
    epochs = 14
    minibatch = 15
    gae_lambda = 0.8
    clip = 0.15
    value_loss = 0.7)",
                                     "job.toml");
  for (const JobSettings& job : {read, parse_job(resolved_job(read), "other.toml")}) {
    const auto& [env, model, rollout, train, evaluation, checkpoint, stop] = std::tie(
        job.env, job.model, job.rollout, job.train, job.evaluation, job.checkpoint, job.stop);
    CHECK((job.scripts.empty() && job.policies.empty() && job.agents.empty()));
    using std::tuple;
    CHECK(tuple(job.algorithm.name(), job.name, job.seed, job.priority) ==
          tuple("ppo", "=a \"run\"", 9007199254740993, -2));
    CHECK(tuple(env.id, env.params) == tuple("Sleep-v0", R"({"step_ms":3})"));
    CHECK(tuple(model.hidden, model.activation, model.observation_filter, model.log_std) ==
          tuple(std::vector{3, 5}, Activation::elu, FilterKind::mean_std, -1));
    CHECK(model.init_from == "/runs/old");
    CHECK(tuple(rollout.envs, rollout.steps, rollout.lanes, rollout.lag, rollout.batch_mode) ==
          tuple(10, 11, 5, 2, BatchMode::complete_episodes));
    CHECK(tuple(rollout.resource_class, rollout.cpus, rollout.gpus, rollout.max_tasks) ==
          tuple("far", 1.5, 0.1, 12));
    CHECK(tuple(train.lr.start, train.lr.end, train.lr.steps) == tuple(3e-4, 1e-5, 100'000));
    CHECK(tuple(train.gamma, train.entropy.at(0), train.max_gradient_norm, train.reward_scale) ==
          tuple(0.9, 0.02, 4, 0.3));
    CHECK(tuple(train.normalize_rewards, train.device, train.backend, train.cpus, train.gpus) ==
          tuple(true, Device::cuda, Backend::torch, 13, 0.25));
    CHECK_THAT(
        resolved_job(job),
        says("epochs = 14\nminibatch = 15\ngae_lambda = 0.8\nclip = 0.15\nvalue_loss = 0.7\n"));
    CHECK(tuple(evaluation.every, evaluation.episodes, evaluation.greedy) == tuple(7, 8, false));
    CHECK(evaluation.env.params == R"({"step_ms":0.5})");
    CHECK(tuple(checkpoint.interval, checkpoint.every, checkpoint.keep) == tuple(90, 5, 6));
    CHECK(tuple(stop.steps, stop.updates, stop.return_mean, stop.time) ==
          tuple(1'000'000, 9, -0.5, 7200));
  }
}

TEST_CASE("a job needs an algorithm, an environment and a stop") {
  CHECK_THROWS_WITH(parse_job("", "a.toml"), says("a.toml: algorithm is missing"));
  CHECK_THROWS_WITH(parse_job("algorithm = 'pg'", "a.toml"),
                    says("env.id is missing") && says("CartPole-v1"));
  CHECK_THROWS_WITH(job_with({"stop.steps=none"}), says("the job never stops"));
}

TEST_CASE("some defaults follow from other keys, unless stated") {
  CHECK(job_with({"rollout.envs=2"}).rollout.lanes == 2);
  CHECK(job_with({"train.device=cuda"}).train.gpus == 0.01);
  const RolloutSettings on_gpu = job_with({"rollout.resource_class=gpu"}).rollout;
  CHECK(std::pair(on_gpu.cpus, on_gpu.gpus) == std::pair(1.0, 0.01));
  CHECK(job_with({"rollout.resource_class=gpu", "rollout.gpus=0"}).rollout.cpus == 1);
  CHECK(job_with({}).evaluation.every == 0);
  CHECK(job_with({}, "[evaluation]").evaluation.every == 10);
  CHECK(job_with({"evaluation.episodes=5"}).evaluation.every == 10);
  CHECK(job_with({"evaluation.every=0"}, "[evaluation]").evaluation.every == 0);
  CHECK(job_with({"algorithm=pg"}).rollout.batch_mode == BatchMode::complete_episodes);
  CHECK(job_with({"train.lr=0.5", "algorithm=pg"}).train.lr.at(0) == 0.5);
}

TEST_CASE("a resolved file gives the same text again, and derives nothing anew") {
  for (const std::string change : {"seed=1", "algorithm=pg", "rollout.resource_class=gpu"}) {
    const std::string resolved = resolved_job(job_with({change}));
    const JobSettings again = parse_job(resolved, "other.toml");
    CHECK(resolved_job(again) == resolved);
    CHECK(again.evaluation.every == 0);
  }
}

TEST_CASE("--set means the same over a resolved file as over the file that it came from") {
  const std::string resolved = resolved_job(job_with({}));
  for (const std::string change :
       {"rollout.resource_class=gpu", "train.device=cuda", "evaluation.episodes=5"}) {
    const std::vector<std::string> overrides = {change};
    CHECK(resolved_job(parse_job(resolved, "job.toml", overrides)) ==
          resolved_job(job_with({change})));
  }
}

TEST_CASE("evaluation follows the environment's parameters through a resolved file") {
  const std::string resolved = resolved_job(job_with({"env.id=Sleep-v0", "env.params.step_ms=3"}));
  const std::vector<std::string> overrides{"env.params.step_ms=4"};
  CHECK(parse_job(resolved, "job.toml", overrides).evaluation.env.params == R"({"step_ms":4})");
}

TEST_CASE("a schedule is a line that stays level after its horizon") {
  const std::string table = "[train]\nlr = { start = 1, end = 0.5, steps = 100 }";
  const Schedule lr = job_with({}, table).train.lr;
  CHECK(std::tuple(lr.at(0), lr.at(50), lr.at(100), lr.at(999)) == std::tuple(1, 0.75, 0.5, 0.5));
  CHECK(job_with({"train.lr.steps=200"}, table).train.lr.at(100) == 0.75);
  CHECK(job_with({"train.lr=2"}, table).train.lr.at(50) == 2);
  CHECK_THROWS_WITH(job_with({"train.lr.end=0"}), says("--set train.lr.steps=N"));
  CHECK_THROWS_WITH(job_with({}, "[train]\nlr = { start = 1, end = 0 }"),
                    says("job.toml:7: the schedule train.lr lacks 'steps'"));
  CHECK_THROWS_WITH(job_with({"train.lambda_=1"}), says("write train.gae_lambda"));
  CHECK_THROWS_WITH(job_with({"train.grad_clip=1"}), says("write train.max_gradient_norm"));
  CHECK_THROWS_WITH(job_with({"train.lr.ends=0"}), says("did you mean 'end'?"));
}

TEST_CASE("a cosine schedule is half a wave, also through the resolved file") {
  const JobSettings job = job_with({"train.critic_lr.shape=cosine"},
                                   "[train]\ncritic_lr = { start = 3, end = 1, steps = 1000 }");
  const Schedule lr = parse_job(resolved_job(job), "job.toml").train.critic_lr.value();
  for (int step = 0; step <= 1000; step += 7) {
    CHECK(lr.at(step) == Approx(2 + std::cos(std::numbers::pi * step / 1000)).epsilon(1e-13));
  }
  CHECK(lr.at(5000) == 1);
}

TEST_CASE("straight lines join a schedule's points, and two at one step are a jump") {
  const std::string points = "train.lr=[[10, 4], [30, 2], [30, 1], [4e1, 3]]";
  const Schedule lr = parse_job(resolved_job(job_with({points})), "job.toml").train.lr;
  for (const auto& [step, value] :
       std::map<int, double>{{0, 4}, {10, 4}, {25, 2.5}, {30, 1}, {35, 2}, {99, 3}}) {
    CHECK(lr.at(step) == value);
  }
  CHECK_THROWS_WITH(job_with({"train.lr=[[9, 1], [3, 0]]"}), says("step 3 follows step 9"));
  CHECK_THROWS_WITH(job_with({"train.lr=[1, 0]"}), says("takes [step, value]"));
  CHECK_THROWS_WITH(job_with({"train.lr=[]"}), says("from 1 to 1000 points"));
  CHECK_THROWS_WITH(job_with({"train.clip=[[0, -1]]"}), says("each value in train.clip"));
  CHECK_THROWS_WITH(job_with({points, "train.lr.end=0"}), says("set train.lr as a whole"));
}

TEST_CASE("a schedule that stretches lasts until the first stop that can be counted") {
  const std::string table = "[train]\nentropy = { start = 1, end = 0, stretch = true }";
  CHECK(job_with({}, table).train.entropy.steps == 1'000'000);
  CHECK(job_with({"stop.updates=10"}, table).train.entropy.steps == 10 * 16 * 128);
  CHECK(job_with({"train.entropy.steps=3e6"}, table).train.entropy.steps == 3'000'000);
  CHECK_THROWS_WITH(job_with({"stop.steps=none", "stop.time=1h"}, table),
                    says("train.entropy stretches to the stop"));
}

TEST_CASE("a shared critic has no layers of its own") {
  CHECK_THROWS_WITH(job_with({"model.critic=shared", "model.critic_hidden=[8]"}),
                    says("remove model.critic_hidden"));
  CHECK_THROWS_WITH(job_with({"algorithm=dqn", "train.critic_lr=0.1"}), says("means nothing"));
}

TEST_CASE("a resumed job may change env.params, unless its saved environments hold them") {
  CHECK_NOTHROW(check_resumable(job_with({}), job_with({"env.params.max_episode_steps=9"})));
  const std::string hosted = "algorithm = 'ppo'\nstop.steps = 9\nenv.gymnasium = 'Mine-v0'\n";
  const auto resume = [](const std::string& text) {
    check_resumable(parse_job(text, "job"), parse_job(text + "env.params.level = 2", "job"));
  };
  CHECK_NOTHROW(resume(hosted));
  CHECK_THROWS_WITH(resume(hosted + "env.save_state = true\n"), says("would keep the old ones"));
}

TEST_CASE("a wrong key, environment or parameter is named with its place and the nearest choice") {
  CHECK_THROWS_WITH(job_with({}, "[train]\ngama = 0.9"),
                    says("job.toml:7: unknown key 'train.gama'; did you mean 'gamma'?"));
  CHECK_THROWS_WITH(parse_job("[env]\nid = 'cartpole-v1'", "a.toml"),
                    says("a.toml:2: env.id cannot be 'cartpole-v1'; did you mean 'CartPole-v1'?"));
  CHECK_THROWS_WITH(job_with({"env.id=Sleep-v0"}, "[env.params]\nstep_m = 1"),
                    says("job.toml:7: unknown key 'env.params.step_m'; did you mean 'step_ms'?"));
  CHECK_THROWS_WITH(job_with({"env.id=Sleep-v0"}, "[evaluation.params]\nstep_ms = -1"),
                    says("job.toml:7: evaluation.params.step_ms takes a number from 0"));
  CHECK_THROWS_WITH(job_with({"algorithm=pg"}, "[train]\nclip = 0.1"),
                    says("job.toml:7: train.clip is only for algorithm \"ppo\""));
  CHECK_THROWS_WITH(job_with({"seed=1e17"}), says("write out the digits"));
}

TEST_CASE("keys that conflict are both named, each with where it comes from") {
  CHECK_THROWS_WITH(
      job_with({"rollout.envs=2"}, "[rollout]\nlanes = 3"),
      says("rollout.lanes = 3 (job.toml:7)") && says("rollout.envs = 2 (--set rollout.envs=2)"));
  CHECK_THROWS_WITH(job_with({"train.gpus=0.5"}), says("train.device = \"cpu\" (by default)"));
  CHECK_THROWS_WITH(job_with({"train.device=cuda", "train.gpus=0"}), says("no GPU to train on"));
  CHECK_THROWS_WITH(job_with({"train.backend=fused", "rollout.gpus=1"}), says("only on CPUs"));
  CHECK_THROWS_WITH(job_with({"rollout.cpus=0"}), says("must ask for cores or a GPU"));
}

TEST_CASE("a lost life ends an episode only in training, and only where the game can go on") {
  const std::string game = R"(
    algorithm = "ppo"
    env = { gymnasium = "ALE/Breakout-v5", atari = { end_on_life_loss = true } }
    stop = { steps = 1 }
  )";
  const auto read = [&](const std::vector<std::string>& overrides) {
    return parse_job(game, "job.toml", overrides);
  };
  CHECK(read({}).env.atari.end_on_life_loss);
  CHECK_FALSE(read({}).evaluation.env.atari.end_on_life_loss);
  CHECK_THROWS_WITH(read({"rollout.batch_mode=complete_episodes"}), says("start a new game"));
  CHECK_THROWS_WITH(read({"algorithm=pg"}), says("env.atari.end_on_life_loss = true"));
}

TEST_CASE("a file gives the job its name, and its folder to relative paths") {
  const TemporaryFolder folder;
  const auto file = folder.path() / "my job.v2.toml";
  write_file(file, bytes_of(kSmallestJob + "[model]\ninit_from = 'old'"));
  const JobSettings job = read_job_file(file);
  CHECK(job.name == "my job.v2");
  CHECK(job.model.init_from == (folder.path() / "old").string());
  CHECK_THROWS_WITH(read_job_file(folder.path() / "no.toml"), says("no.toml: No such file"));
  CHECK_THROWS_AS(read_job_file(folder.path()), InputError);
}

TEST_CASE("a resumed job may change its stop and resources, but not its shape") {
  const JobSettings before = job_with({"model.init_from=/gone"});
  CHECK_NOTHROW(check_resumable(before, job_with({"stop.steps=2e6", "train.cpus=2"})));
  CHECK_THROWS_AS(check_resumable(before, job_with({"algorithm=pg"})), InputError);
  CHECK_THROWS_WITH(check_resumable(before, job_with({"model.hidden=[8]", "seed=2"})),
                    says("model.hidden was [64, 64] and is now [8]") &&
                        says("seed was 1 and is now 2") && says("stop.steps"));
}

}  // namespace rollq
