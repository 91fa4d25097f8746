// The learning step of DQN, from replay or from logs, and of conservative Q-learning.
#pragma once

#include "lib/algorithms/model_algorithm.h"
#include "lib/algorithms/q_update.h"
#include "lib/batch/replay_settings.h"
#include "lib/batch/transitions.h"

namespace rollq {

struct QLearningSettings {
  /// The network in training chooses the next action, and the target network values it.
  bool double_q = true;
  bool dueling = true;
  /// Gradient steps between two copies to the target network.
  int target_every = 128;
  /// The loss is squared up to an error of this size, and then linear; 0 for squared throughout.
  double huber = 1;
  /// The weight of CQL's term, the α of Kumar et al. 2020: see TemporalDifferenceLoss.
  double conservative = 0;
  ReplaySettings replay;
};

/// A network of action values with its target network. An update is
/// any number of calls of learn, and then finish_update.
class QLearning : public ModelAlgorithm {
 public:
  Columns save() const override;
  void load(const Columns& state) override;

 protected:
  QLearning(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
            const QLearningSettings& own);

  /// One gradient step, and after each train.target_every of them a copy to the target network.
  /// `errors` gets Q - target for each transition. If it is empty, no device is waited for.
  void learn(const Transitions& transitions, std::int64_t steps, std::span<float> errors = {});

  /// Counts the update and returns its metrics. Throws Error if a number is no longer finite.
  Metrics finish_update(std::int64_t steps);

  std::int64_t gradient_steps() const { return gradient_steps_; }
  ReplayCopy* replay_copy() { return update_->replay_copy(); }

 private:
  std::unique_ptr<QUpdate> update_;
  int target_every_;
  bool is_conservative_;
  std::int64_t gradient_steps_ = 0;

  /// In the update under way.
  bool has_learnt_ = false;
};

/// What the configs of DQN and CQL share. It makes the learner of an offline job.
class QLearningConfig : public AlgorithmConfig {
 public:
  static std::vector<std::string> unused_keys();

  void set_defaults(JobSettings& job) const override;
  void derive(const JobSettings& job, const SettingKeys& keys) override;
  void check_seat(const JobSettings& job, const Seat& seat, const KeyChecker& check) const override;
  ModelSpec model(const JobSettings& job, const Seat& seat) const override;
  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override;

 protected:
  /// Adds the keys of the Q-network and its loss.
  void describe_q_learning(SettingKeys& keys);

  QLearningSettings q_;
};

}  // namespace rollq
