// The settings that all training jobs share, in one small struct for each component.
// docs/configuration.md explains each key.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/env/registry.h"
#include "lib/job/algorithm_config.h"
#include "lib/job/data_settings.h"
#include "lib/job/estimate_settings.h"
#include "lib/job/policy_settings.h"
#include "lib/job/schedule.h"
#include "lib/model/backend_choice.h"
#include "lib/model/model_settings.h"

namespace rollq {

enum class BatchMode : std::uint8_t { truncate_episodes, complete_episodes };
enum class RecordFormat : std::uint8_t { json, parquet };
enum class Device : std::uint8_t { cpu, cuda };

struct RolloutSettings {
  int envs = 16;
  int steps = 128;
  /// At most `envs`; lanes differ by at most one environment.
  int lanes = 4;
  int lag = 1;
  BatchMode batch_mode = BatchMode::truncate_episodes;
  std::string resource_class = "cpu";
  /// For each task.
  double cpus = 1;
  double gpus = 0;
  /// The most rollouts that run at once; 0 for no cap.
  int max_tasks = 0;
  /// The folder that samples are written to, as an absolute path; empty for none.
  std::string record;
  /// Megabytes of them that may wait in the broker.
  double record_backlog = 500;
  bool half_precision = false;
  /// Updates between the versions that rollouts get.
  int publish_every = 1;
  RecordFormat record_format = RecordFormat::json;

  bool sends_exact_policies() const { return !half_precision && publish_every == 1; }
};

/// The keys of [train] that every algorithm has.
struct TrainSettings {
  Schedule lr = Schedule::constant(1e-3);
  /// Unless it is set, a critic learns at `lr`.
  std::optional<Schedule> critic_lr;
  double adam_epsilon = 1e-5;
  double weight_decay = 0;
  double gamma = 0.99;
  Schedule entropy = Schedule::constant(0);
  /// 0 for no limit.
  double max_gradient_norm = 0.5;
  /// Rewards are multiplied by this.
  double reward_scale = 1;
  /// Then divided by the running standard deviation of discounted returns.
  bool normalize_rewards = false;
  Device device = Device::cpu;
  /// On the learner and on workers.
  Backend backend = Backend::automatic;
  /// 0 reserves one core and uses those that are free.
  int cpus = 0;
  /// A hundredth unless stated when `device` is cuda, else 0. Above 1 it is a whole number.
  double gpus = 0;
  Precision precision = Precision::float32;
  bool graphs = true;
  /// Python as in ModelSettings::module, or TorchScript text as an absolute path; empty for none.
  std::string loss;
  /// A JSON object for a loss or an algorithm in Python.
  std::string params = "{}";
};

struct EvaluationSettings {
  /// Updates between evaluations; 0 for none. An [evaluation] table without it means 10.
  int every = 0;
  int episodes = 100;
  bool greedy = true;
  /// The job's environment, with `evaluation.params` laid over its own.
  EnvSettings env;
  /// Empty to seat the policies as in training.
  std::vector<AgentMapping> agents;
};

struct CheckpointSettings {
  /// Seconds between checkpoints: the key `interval`, such as "60s".
  double interval = 60;
  /// Also after every so many updates; 0 for never.
  int every = 0;
  /// How many of the newest a run folder keeps, besides the best.
  int keep = 3;
};

/// The first one reached ends the job.
struct StopSettings {
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> updates;
  /// Over the last 100 episodes, once there are 100.
  std::optional<double> return_mean;
  /// Seconds of training: the key `time`, such as "2h".
  std::optional<double> time;
};

/// It goes up with each release that changes a default.
constexpr int kNewestDefaults = 3;
/// The `defaults` of a stored job or study that does not say.
constexpr int kFirstDefaults = 1;

struct JobSettings {
  AlgorithmChoice algorithm;
  /// Which release's defaults the keys that are not stated have.
  int defaults = kNewestDefaults;
  /// Any text; the job file's stem unless stated.
  std::string name;
  std::int64_t seed = 1;
  /// Higher goes first.
  int priority = 0;
  EnvSettings env;
  DataSettings data;
  ModelSettings model;
  RolloutSettings rollout;
  TrainSettings train;
  EvaluationSettings evaluation;
  EstimateSettings estimate;
  CheckpointSettings checkpoint;
  StopSettings stop;
  /// The content of the files that `model.module`, `train.loss` and the like name. See
  /// job_scripts.h.
  Columns scripts;
  /// By name. Empty for one policy that plays every agent.
  std::vector<PolicySettings> policies;
  /// Each episode draws one.
  std::vector<AgentMapping> agents;
  /// The keys whose defaults wait for the environment's spaces: see lib/jobfile/task_defaults.h.
  std::vector<std::string> open_keys;
};

/// It learns from logs, and has an environment only when a policy of its is run in one.
inline bool is_offline(const JobSettings& job) { return !job.data.train.empty(); }

}  // namespace rollq
