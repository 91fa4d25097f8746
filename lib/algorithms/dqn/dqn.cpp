// Deep Q-learning (Mnih et al. 2015). Workers act epsilon-greedily, their rows enter replay, and
// each row earns a fixed share of a gradient step, however many workers there are.
#include <array>

#include "lib/algorithms/q_learning.h"
#include "lib/algorithms/replay_keys.h"
#include "lib/batch/replay.h"

namespace rollq {
namespace {

constexpr std::string_view kEpsilonPart = "epsilon";

class Dqn final : public QLearning {
 public:
  Dqn(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
      const QLearningSettings& own, const Schedule& epsilon)
      : QLearning(settings, seat, backend, own),
        replay_(settings, own.replay, seat),
        schedule_(epsilon),
        epsilon_(epsilon.at(0)),
        errors_(replay_.is_prioritized() ? own.replay.minibatch : 0) {
    replay_.draw_in(replay_copy());
  }

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    const ObservationFilter current = filter();
    for (std::int64_t left = replay_.add(rows); left > 0; --left) {
      learn(replay_.draw(current, steps), steps, errors_);
      replay_.prioritize(errors_);
    }
    epsilon_ = schedule_.at(steps);

    Metrics metrics = finish_update(steps);
    metrics.merge(replay_.metrics());
    metrics["epsilon"] = epsilon_;
    return metrics;
  }

  Policy policy() const override {
    Policy policy = QLearning::policy();
    policy.exploration = static_cast<float>(epsilon_);
    return policy;
  }

  Columns save() const override {
    Columns state = QLearning::save();
    state.set(kEpsilonPart, Column::of(std::array{epsilon_}));
    return state;
  }

  void load(const Columns& state) override {
    QLearning::load(state);
    epsilon_ = state.get<double>(kEpsilonPart, {1}).front();
  }

  bool awaits_first_step() const override { return gradient_steps() == 0; }
  Replay* replay() override { return &replay_; }

 private:
  Replay replay_;
  Schedule schedule_;
  double epsilon_;
  /// The TD errors of a minibatch. It is empty unless replay is prioritised.
  std::vector<float> errors_;
};

class DqnConfig final : public QLearningConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    QLearningConfig::set_defaults(job);
    job.rollout.envs = 8;
    job.rollout.steps = 32;
    job.rollout.lanes = 1;
  }

  void describe(SettingKeys& keys) override {
    describe_replay(keys, q_.replay);
    describe_q_learning(keys);
    keys.add(
        "epsilon", schedule_field(epsilon_, 0, 1), OnResume::free,
        "The chance that a worker draws uniformly at random from the legal actions, and not the "
        "best.");
  }

  NamedSchedules schedules() override {
    return {{"train.priority_correction", &q_.replay.priority_correction},
            {"train.epsilon", &epsilon_}};
  }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    check_replay(job, q_.replay, check);
  }

  void check_seat(const JobSettings& job, const Seat& seat,
                  const KeyChecker& check) const override {
    QLearningConfig::check_seat(job, seat, check);
    if (!is_offline(job)) check_replay_fits(q_.replay, seat, check);
  }

  AlgorithmNeeds needs() const override { return {.offline = true, .replay_rows = q_.replay.rows}; }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    if (is_offline(job)) return QLearningConfig::make(job, seat, backend);
    return std::make_unique<Dqn>(job, seat, backend, q_, epsilon_);
  }

 private:
  /// The chance of a random action in training.
  Schedule epsilon_{1, 0.05, 20'000};
};

}  // namespace

AlgorithmChoice dqn_algorithm() {
  return {DqnConfig(),
          {.name = "dqn",
           .summary = "Deep Q-learning from replay, for discrete actions.",
           .unused_keys = QLearningConfig::unused_keys()}};
}

}  // namespace rollq
