// Deep Q-learning (Mnih et al. 2015). Workers act epsilon-greedily, their rows enter replay, and
// each row earns a fixed share of a gradient step, however many workers there are.
#include <array>

#include "lib/algorithms/q_learning.h"
#include "lib/batch/replay.h"

namespace rollq {
namespace {

constexpr std::string_view kEpsilonPart = "epsilon";

class Dqn final : public QLearning {
 public:
  Dqn(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : QLearning(settings, seat, backend),
        replay_(settings, seat),
        epsilon_(settings.dqn.epsilon.at(0)),
        errors_(replay_.is_prioritized() ? settings.replay.minibatch : 0) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    const ObservationFilter current = filter();
    for (std::int64_t left = replay_.add(rows); left > 0; --left) {
      learn(replay_.draw(current, steps), steps, errors_);
      replay_.prioritize(errors_);
    }
    epsilon_ = settings().dqn.epsilon.at(steps);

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
  double epsilon_;
  /// Empty unless the next draw depends on them.
  std::vector<float> errors_;
};

}  // namespace

std::unique_ptr<Algorithm> make_dqn(const JobSettings& settings, const Seat& seat,
                                    const BackendChoice& backend) {
  return std::make_unique<Dqn>(settings, seat, backend);
}

}  // namespace rollq
