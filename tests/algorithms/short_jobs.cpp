#include "tests/algorithms/short_jobs.h"

#include <sstream>

#include "lib/algorithms/registry.h"
#include "lib/backends/backend.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/jobfile/job_file.h"
#include "lib/rollout/gradient_report.h"
#include "tests/algorithms/training_loop.h"

namespace rollq {
namespace {

/// `keys` are overrides with spaces between them. An offline job learns from its own samples.
JobSettings short_job(const std::string& algorithm, const std::string& env,
                      const std::string& keys) {
  const bool is_offline = !algorithm_named(algorithm)->needs().online;
  std::vector<std::string> overrides{"algorithm=" + algorithm,
                                     is_offline ? "data.train=unread" : "env.id=" + env};
  std::istringstream words(keys);
  for (std::string word; words >> word;) overrides.push_back(word);
  JobSettings job = parse_job(R"(
    model = { hidden = [37, 21] }
    rollout = { envs = 7, steps = 43 }
    train = { lr = { start = 1e-2, end = 1e-3, steps = 1000 } }
    stop = { updates = 4 }
  )",
                              "a short job", overrides);
  job.env.id = env;
  job.env.params = R"({"max_episode_steps": 60})";
  return job;
}

/// What an A3C worker would send, with the rewards that TrainingLoop counts steps by.
Columns gradient_of(const Columns& rows, const Policy& policy) {
  wire::LearningT learning;
  learning.gamma = learning.gae_lambda = 0.9;
  learning.reward_scale = 1;
  learning.value_loss = learning.entropy = 0.1F;
  const auto trainer = make_trainer(policy.model, {Backend::fused});
  Columns report = gradient_report(rows, policy, learning, *trainer);
  report.set(row::kReward, rows.at(row::kReward));
  return report;
}

}  // namespace

std::vector<JobSettings> short_jobs() {
  const std::string filtered = "model.observation_filter=mean_std ";
  const std::string replayed =
      "train.learning_starts=400 train.replay_ratio=0.02 train.minibatch=45 train.replay_rows=2000 "
      "train.priority_exponent=0.6 ";
  return {short_job("ppo", "CartPole-v1", "train.epochs=2 train.minibatch=101 train.entropy=0.01"),
          short_job("ppo", "Pendulum-v1",
                    filtered + "train.epochs=2 train.normalize_rewards=true model.hidden=[131,5]"),
          short_job("ppo", "Acrobot-v1",
                    "model.critic_hidden=[19,67,3] model.initialization=orthogonal train.epochs=2 "
                    "train.value_clip=0.2 train.weight_decay=0.01 train.critic_lr=0.02"),
          short_job("pg", "Acrobot-v1", "model.activation=elu model.hidden=[70]"),
          short_job("pg", "Recall-v0", "model.hidden=[]"),
          short_job("impala", "MountainCarContinuous-v0", filtered + "rollout.lag=2"),
          short_job("impala", "Acrobot-v1", "model.activation=relu rollout.half_precision=true"),
          short_job("a3c", "CartPole-v1", filtered),
          short_job("dqn", "MountainCar-v0", replayed + "train.dueling=true train.target_every=5"),
          short_job("sac", "Pendulum-v1", replayed + "model.layer_norm=true"),
          short_job("td3", "Pendulum-v1", replayed),
          short_job("iql", "Pendulum-v1", "train.minibatch=45 train.n_step=2"),
          short_job("bc", "Pendulum-v1", filtered),
          short_job("cql", "Acrobot-v1", "train.minibatch=45")};
}

std::string hash_after_training(const JobSettings& job) {
  TrainingLoop loop(job, {Backend::fused});
  const Columns first_weights = loop.algorithm().weights();
  for (int update = 0; update < 4; ++update) {
    const Columns rows = loop.sample();
    const bool sends_gradients = job.algorithm->needs().worker_gradients.has_value();
    loop.learn(sends_gradients ? gradient_of(rows, loop.algorithm().policy()) : rows);
  }
  if (loop.algorithm().weights() == first_weights) throw Error("a short job has learnt nothing");
  return content_hash(encode_columns(loop.algorithm().save()));
}

}  // namespace rollq
