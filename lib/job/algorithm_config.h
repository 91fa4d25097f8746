// What the rest of rollq knows of an algorithm. Each one implements this in lib/algorithms/NAME.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/env/env_group.h"
#include "lib/model/backend_choice.h"
#include "lib/model/model_spec.h"

namespace rollq {

class Algorithm;
class KeyChecker;
class SettingKeys;
struct JobSettings;
struct Schedule;

/// The loss whose gradient workers compute and send, in place of rows.
struct WorkerGradients {
  double gae_lambda = 1;
  double value_loss = 0.5;
  /// The most updates between the weights that a gradient was taken at and those that it changes.
  int max_staleness = 16;
};

/// What an algorithm asks of the job around it.
struct AlgorithmNeeds {
  /// True if it trains a critic of states beside the actor.
  bool critic = false;
  /// Whether it can learn from rollouts, and from logs.
  bool online = true;
  bool offline = false;
  /// False if it imitates, and so is scored by the likelihood of logged actions.
  bool rewards = true;
  std::optional<WorkerGradients> worker_gradients;
  /// The most rows that its replay keeps; 0 if it has none.
  std::int64_t replay_rows = 0;
};

using NamedSchedules = std::vector<std::pair<std::string, Schedule*>>;

/// Holds the values of an algorithm's own keys, so it must be copyable. A job file is read with
/// set_defaults, describe, derive and check, in that order. Checks throw InputError.
class AlgorithmConfig {
 public:
  virtual ~AlgorithmConfig() = default;

  /// Changes the defaults of the keys that all algorithms share.
  virtual void set_defaults(JobSettings& /*job*/) const {}

  /// Adds its keys to [train]. Another algorithm may have a key of the same name.
  virtual void describe(SettingKeys& /*keys*/) {}

  /// Fills in the values that follow from other keys.
  virtual void derive(const JobSettings& /*job*/, const SettingKeys& /*keys*/) {}

  /// Its own keys that take a schedule, by their whole names.
  virtual NamedSchedules schedules() { return {}; }

  virtual void check(const JobSettings& /*job*/, const KeyChecker& /*check*/) const {}

  /// Runs for each seat that it will train, as soon as that seat's spaces are known.
  virtual void check_seat(const JobSettings& /*job*/, const Seat& /*seat*/,
                          const KeyChecker& /*check*/) const {}

  virtual AlgorithmNeeds needs() const { return {}; }

  /// The model that plays a seat which passed check_seat. By default it is a stochastic policy.
  virtual ModelSpec model(const JobSettings& job, const Seat& seat) const;

  /// Makes the learner of one policy, with weights drawn from the job's seed.
  virtual std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                          const BackendChoice& backend) const = 0;
};

/// What a seat's spaces say of a task, as far as defaults depend on it.
enum class TaskKind : std::uint8_t { other, continuous, images };

/// The defaults that differ for one kind of task, each as KEY = VALUE.
struct TaskDefaults {
  TaskKind kind = TaskKind::other;
  std::vector<std::string> settings;
};

struct AlgorithmInfo {
  /// The value of the key `algorithm`.
  std::string name;
  /// A sentence for the manual.
  std::string summary;
  /// Shared keys or whole tables that mean nothing to it, and so may not be stated. One of [model]
  /// counts for each policy's model too.
  std::vector<std::string> unused_keys;
  std::vector<TaskDefaults> task_defaults;
  bool takes_critic_module = false;
};

/// An AlgorithmConfig of any type, which is copied as a value. An empty one must not be used.
class AlgorithmChoice {
 public:
  AlgorithmChoice() = default;

  template <class Config>
  AlgorithmChoice(Config config, AlgorithmInfo info)
      : info_(std::make_shared<AlgorithmInfo>(std::move(info))),
        config_(std::move(config)),
        view_([](const std::any& any) -> const AlgorithmConfig* {
          return std::any_cast<Config>(&any);
        }) {}

  const AlgorithmInfo& info() const { return *info_; }
  const std::string& name() const { return info_->name; }

  const AlgorithmConfig* operator->() const { return view_(config_); }
  AlgorithmConfig* operator->() { return const_cast<AlgorithmConfig*>(view_(config_)); }

 private:
  std::shared_ptr<const AlgorithmInfo> info_;
  std::any config_;
  const AlgorithmConfig* (*view_)(const std::any&) = nullptr;
};

}  // namespace rollq
