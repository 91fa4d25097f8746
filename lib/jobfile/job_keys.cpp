#include "lib/jobfile/job_keys.h"

#include <fmt/format.h>

#include <limits>

#include "lib/algorithms/registry.h"
#include "lib/core/error.h"
#include "lib/job/job_fields.h"
#include "lib/job/policies.h"
#include "lib/jobfile/algorithm_keys.h"
#include "lib/jobfile/data_keys.h"
#include "lib/jobfile/env_keys.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/jobfile/model_keys.h"
#include "lib/jobfile/offline_keys.h"
#include "lib/jobfile/params_field.h"
#include "lib/jobfile/policy_keys.h"
#include "lib/jobfile/python_keys.h"
#include "lib/jobfile/schedules.h"

namespace rollq {
namespace {

constexpr OnResume kFixed = OnResume::fixed;
constexpr OnResume kFree = OnResume::free;
constexpr double kYear = 365.0 * 86'400;
constexpr int kMillion = 1'000'000;

constexpr int kEvaluateEvery = 10;

void describe_job(SettingKeys& keys, JobSettings& job) {
  keys.add("algorithm", algorithm_field(job.algorithm), kFixed,
           "Each has [keys and defaults of its own](#for-ppo).")
      .default_note = "required";
  keys.add("defaults", whole_field(job.defaults, 1, kNewestDefaults), kFixed,
           "Which release's defaults the keys that are not stated have. A stored run keeps its "
           "own; `CHANGELOG.md` says how they differ.");
  keys.add("name", text_field(job.name, kLongestJobName), kFree, "A label for the job.")
      .default_note = "the file's name without its ending";
  keys.add("seed", whole_field(job.seed, 0, std::numeric_limits<std::int64_t>::max()), kFixed,
           "Decides the first weights, every episode and every random choice.");
  keys.add("priority", whole_field(job.priority, -1000, 1000), kFree,
           "Where jobs share workers, a higher one goes first.");
  keys.add("agents", agent_mappings_field(job.agents), kFixed,
           "[Who plays which agent](multi-agent.md#agents); as a rule written as `[agents]`. With "
           "`{}`, the one policy plays them all.");
}

void describe_rollout(SettingKeys& keys, RolloutSettings& rollout,
                      const std::filesystem::path& folder) {
  keys.begin_table("rollout");
  keys.add("envs", whole_field(rollout.envs, 1, 65'536), kFixed,
           "Environments in a batch, which is `envs` × `steps` steps whatever the workers.");
  keys.add("steps", whole_field(rollout.steps, 1, kMillion), kFixed,
           "Steps of each environment in a batch.");
  keys.add("lanes", whole_field(rollout.lanes, 1, 4096), kFixed,
           "Tasks that a batch is split into; at most `envs`.")
      .default_note = "{}, or `envs` if that is less";
  keys.add(
      "lag", whole_field(rollout.lag, 0, 16), kFixed,
      "Batch n is sampled with policy version n − `lag`. Above 0, sampling overlaps learning.");
  keys.add("publish_every", whole_field(rollout.publish_every, 1, 1000), kFixed,
           "Rollouts get new weights only after every so many updates, to spare a slow link.");
  keys.add("half_precision", boolean_field(rollout.half_precision), kFixed,
           "Rollouts get their weights as 16-bit floats, which halves what a link carries.");
  keys.add("batch_mode", enum_field(rollout.batch_mode, {"truncate_episodes", "complete_episodes"}),
           kFixed,
           "Whether an environment stops at `steps`, or goes on to the end of its episode.");
  keys.add("resource_class", word_field(rollout.resource_class, 32), kFree,
           "The `--class` of the workers that sample.");
  keys.add("cpus", real_field(rollout.cpus, 0, 1024), kFree, "Cores reserved for each task.");
  keys.add("gpus", real_field(rollout.gpus, 0, 1), kFree, "The share of one GPU for each task.")
      .default_note = "{}; `0.01` in the class `gpu`";
  keys.add("max_tasks", whole_field(rollout.max_tasks, 0, kMillion), kFree,
           "The most rollouts that run at once; 0 for no cap.");
  keys.add("record", path_field(rollout.record, folder), kFree,
           "A folder of the submitter's that [gets every batch](recording.md#while-training).");
  keys.add("record_format", enum_field(rollout.record_format, {"json", "parquet"}), kFree,
           "The [format](recording.md#parquet) of those samples.");
  keys.add("record_backlog", real_field(rollout.record_backlog, 0.001, kMillion), kFree,
           "Megabytes of those samples that may wait in the broker before the job waits too.");
}

void describe_train(SettingKeys& keys, TrainSettings& train, const std::filesystem::path& folder) {
  keys.begin_table("train");
  keys.add("lr", schedule_field(train.lr, 0, 1e30), kFree, "Adam's learning rate.");
  const auto rate = [](Schedule& target) { return schedule_field(target, 0, 1e30); };
  keys.add("critic_lr", optional_field(train.critic_lr, rate), kFree,
           "The learning rate of the weights that only a critic has.")
      .default_note = "that of `lr`";
  keys.add("adam_epsilon", real_field(train.adam_epsilon, 1e-30, 1), kFree,
           "What Adam adds to the root of each gradient's mean square.");
  keys.add(
      "weight_decay", real_field(train.weight_decay, 0, 1000), kFree,
      "Each step first takes the share `lr` × `weight_decay` off every weight, as AdamW does.");
  keys.add("gamma", real_field(train.gamma, 0, 1), kFixed, "The discount for each step.");
  keys.add("entropy", schedule_field(train.entropy, 0, 1000), kFree,
           "The weight of the entropy bonus.");
  keys.add("max_gradient_norm", real_field(train.max_gradient_norm, 0, 1e9), kFree,
           "A longer gradient is scaled down to this; 0 for no limit.");
  keys.add("reward_scale", real_field(train.reward_scale, 1e-30, 1e30), kFixed,
           "Rewards are multiplied by this for learning. Reported returns are not.");
  keys.add("normalize_rewards", boolean_field(train.normalize_rewards), kFixed,
           "Then divides them by the running standard deviation of discounted returns.");
  keys.add("loss", loss_field(train.loss, folder), kFixed,
           "[Your own loss](models.md#your-own-loss) in Python; or, without a name, TorchScript.");
  keys.add("params", params_field(train.params), kFree,
           "Settings for your own loss or [algorithm](models.md#your-own-algorithm).");
  keys.add("device", enum_field(train.device, {"cpu", "cuda"}), kFree,
           "Where the learner trains. The CUDA path has not run on a GPU.");
  keys.add(
      "backend", enum_field(train.backend, {"auto", "fused", "torch"}), kFree,
      "The code that runs the model, on the learner and on workers. `auto` is `fused` for an MLP "
      "on a CPU, and `torch` for all else.");
  keys.add("cpus", whole_field(train.cpus, 0, 1024), kFree,
           "Cores reserved on the learner. 0 reserves one and uses those that are free.");
  keys.add("gpus", real_field(train.gpus, 0, 64), kFree,
           "The share of one GPU on the learner, or a number of them, which split each minibatch.")
      .default_note = "{}; `0.01` with `cuda`";
  keys.add("precision", enum_field(train.precision, {"float32", "tf32", "bfloat16"}), kFree,
           "With `cuda`: the [precision](gpus.md#precision) of matrix products and convolutions.");
  keys.add("graphs", boolean_field(train.graphs), kFree,
           "With `cuda`: runs minibatch steps as [CUDA graphs](gpus.md#graphs) where it can.");
}

void describe_evaluation(SettingKeys& keys, EvaluationSettings& evaluation, EnvSettings& env) {
  keys.begin_table("evaluation");
  keys.add("every", whole_field(evaluation.every, 0, 1000 * kMillion), kFree,
           "Updates between evaluations; 0 for none.")
      .default_note =
      fmt::format("{{}}; `{}` if the table or any of its keys is given; with `data.test`, `100`",
                  kEvaluateEvery);
  keys.add("episodes", whole_field(evaluation.episodes, 1, kMillion), kFree,
           "Episodes in each evaluation.");
  keys.add("greedy", boolean_field(evaluation.greedy), kFree,
           "Takes the most likely action, instead of drawing one.");
  keys.add("agents", agent_mappings_field(evaluation.agents), kFree,
           "Who plays in evaluations. Agents that it leaves out are played as in training.");
  describe_evaluation_env(keys, evaluation.env, env);
}

void describe_checkpoint(SettingKeys& keys, CheckpointSettings& checkpoint) {
  keys.begin_table("checkpoint");
  keys.add("interval", duration_field(checkpoint.interval, 0.001, kYear), kFree,
           "Time between checkpoints.");
  keys.add("every", whole_field(checkpoint.every, 0, 1000 * kMillion), kFree,
           "Also saves one after every so many updates; 0 for never.");
  keys.add("keep", whole_field(checkpoint.keep, 1, kMillion), kFree,
           "How many of the newest a run folder keeps, besides the best.");
}

void describe_stop(SettingKeys& keys, StopSettings& stop) {
  const auto count = [](std::int64_t& target) { return whole_field(target, 1, kMaxSteps); };
  const auto number = [](double& target) { return real_field(target, -1e30, 1e30); };
  const auto time = [](double& target) { return duration_field(target, 0.001, 10 * kYear); };
  keys.begin_table("stop");
  keys.add("steps", optional_field(stop.steps, count), kFree, "Environment steps.");
  keys.add("updates", optional_field(stop.updates, count), kFree, "Batches learnt from.");
  keys.add("return_mean", optional_field(stop.return_mean, number), kFree,
           "The mean return of the last 100 training episodes, once there are 100.");
  keys.add("time", optional_field(stop.time, time), kFree, "Time spent training.");
}

/// With the keys that `describe_own` adds to [train].
SettingKeys keys_around(JobSettings& settings, const std::filesystem::path& folder,
                        void (*describe_own)(SettingKeys&, JobSettings&)) {
  SettingKeys keys;
  describe_job(keys, settings);
  describe_env(keys, settings.env, folder);
  describe_data(keys, settings.data, folder);
  keys.begin_table("model");
  describe_model(keys, settings.model, folder);
  describe_rollout(keys, settings.rollout, folder);
  describe_train(keys, settings.train, folder);
  keys.add("prefill", path_field(settings.data.prefill, folder), kFixed,
           "With `dqn`, `sac` or `td3`: logs that [replay starts "
           "with](offline.md#starting-replay-from-logs).");
  if (describe_own != nullptr) describe_own(keys, settings);
  describe_evaluation(keys, settings.evaluation, settings.env);
  describe_estimate(keys, settings.estimate);
  describe_checkpoint(keys, settings.checkpoint);
  describe_stop(keys, settings.stop);
  describe_policies(keys, settings, folder);
  return keys;
}

/// All agents' observations then have the state, so no actor may take it for its own.
bool needs_state(const JobSettings& job) {
  const auto names_state = [](const ModelSettings& model) { return model.critic_input == "state"; };
  if (!any_model(job, names_state)) return false;
  for (const PolicySettings& policy : job.policies) {
    if (!policy.has_model() || names_state(policy.model)) continue;
    throw InputError(fmt::format(
        R"(the actor of the policy '{}' would see the state that another's critic takes; write )"
        R"(critic_input = "state" under [model], for all policies)",
        policy.name));
  }
  return true;
}

}  // namespace

JobSettings job_defaults(std::string_view algorithm, int defaults) {
  JobSettings settings{.algorithm = algorithm_named(algorithm), .defaults = defaults};
  settings.algorithm->set_defaults(settings);
  if (defaults == 1) {
    settings.env.first_release = true;
    settings.env.unbounded_from = kPastFloats;
    settings.data.time_limit = 0;
    settings.data.lists_only_text = true;
    settings.data.actions_normalized = false;
  }
  return settings;
}

SettingKeys job_keys(JobSettings& settings, const std::filesystem::path& folder) {
  const SettingKeys all = keys_around(settings, folder, describe_algorithms);
  return for_its_source(without_unused(all, settings.algorithm.info()), settings);
}

void derive_defaults(JobSettings& settings, const SettingKeys& keys) {
  derive_model_defaults(settings.model, keys, "model");
  RolloutSettings& rollout = settings.rollout;
  if (!keys.stated("rollout.lanes")) rollout.lanes = std::min(rollout.lanes, rollout.envs);
  // A run folder's job file states every key, so a default that it spells out follows a --set too.
  const auto is_set = [&](const std::string& key) {
    return keys.stated(key) && keys.origin(key).starts_with("--set");
  };
  const auto follows = [&](const std::string& key, const std::string& leader, bool is_default) {
    return !keys.stated(key) || (is_default && is_set(leader) && !is_set(key));
  };
  // It is so small that cores decide how many rollouts and trials share a GPU.
  constexpr double kDefaultGpuShare = 0.01;
  if (rollout.resource_class == "gpu" &&
      follows("rollout.gpus", "rollout.resource_class", rollout.gpus == 0)) {
    rollout.gpus = kDefaultGpuShare;
  }
  TrainSettings& train = settings.train;
  if (train.device == Device::cuda && follows("train.gpus", "train.device", train.gpus == 0)) {
    train.gpus = kDefaultGpuShare;
  }
  EvaluationSettings& evaluation = settings.evaluation;
  if (keys.stated("evaluation") &&
      follows("evaluation.every", "evaluation", evaluation.every == 0)) {
    evaluation.every = kEvaluateEvery;
  }
  derive_offline(settings, keys);
  derive_env(settings.env, evaluation.env);
  derive_policies(settings, keys);
  settings.env.shows_state = evaluation.env.shows_state = needs_state(settings);
  settings.algorithm->derive(settings, keys);
  stretch_schedules(settings);
}

std::string job_manual() {
  JobSettings defaults = job_defaults();
  const SettingKeys common = keys_around(defaults, {}, nullptr);
  std::string text = common.manual() + policy_manual();
  for (const std::string& algorithm : algorithm_names()) {
    JobSettings own = job_defaults(algorithm);
    text += algorithm_manual(own, keys_around(own, {}, nullptr), common);
  }
  return text;
}

}  // namespace rollq
