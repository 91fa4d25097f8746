// What the off-policy actor-critics for continuous actions share: replay, and twin critics' state.
#pragma once

#include "lib/algorithms/actor_critic_update.h"
#include "lib/algorithms/model_algorithm.h"
#include "lib/batch/replay.h"

namespace rollq {

/// Each row that enters replay earns a fixed share of a gradient step.
class ReplayActorCritic : public ModelAlgorithm {
 public:
  /// Call `use` next.
  ReplayActorCritic(const JobSettings& job, const Seat& seat, const ReplaySettings& replay);

  ActorCriticParts parts(const BackendChoice& backend, double tau, int policy_delay) const;

  /// Gives the update's networks their first weights.
  void use(std::unique_ptr<ActorCriticUpdate> update);

  Metrics update(const Columns& rows, std::int64_t steps) override;
  Policy policy() const override;
  Columns weights() const override;
  Columns save() const override;
  void load(const Columns& state) override;
  /// Takes the critics too, without which the first steps would undo what the actor has learnt.
  void start_from(const Columns& state) override;
  bool awaits_first_step() const override { return gradient_steps_ == 0; }
  Replay* replay() override { return &replay_; }

 private:
  Replay replay_;
  std::unique_ptr<ActorCriticUpdate> update_;
  /// The TD errors of a minibatch. It is empty unless replay is prioritised.
  std::vector<float> errors_;
  std::int64_t gradient_steps_ = 0;
  /// Workers draw actions uniformly at random until the actor has learnt something.
  float exploration_ = 1;
};

/// The keys, defaults and checks that such algorithms share.
class ActorCriticConfig : public AlgorithmConfig {
 public:
  static std::vector<std::string> unused_keys();
  static TaskDefaults image_defaults();

  void set_defaults(JobSettings& job) const override;
  void describe(SettingKeys& keys) override;
  NamedSchedules schedules() override;
  void check(const JobSettings& job, const KeyChecker& check) const override;
  void check_seat(const JobSettings& job, const Seat& seat, const KeyChecker& check) const override;
  AlgorithmNeeds needs() const override { return {.replay_rows = replay_.rows}; }

 protected:
  ReplaySettings replay_{.rows = 1'000'000, .ratio = 1, .minibatch = 256, .n_step = 1};
  /// The share of the way that target networks move when they are updated.
  double tau_ = 0.005;
};

}  // namespace rollq
