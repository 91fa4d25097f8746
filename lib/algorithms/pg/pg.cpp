// Plain policy gradient (Williams 1992): one step on each batch, with no critic. The batch's mean
// return is the baseline.
#include "lib/algorithms/on_policy.h"

namespace rollq {
namespace {

class PolicyGradient final : public OnPolicyAlgorithm {
 public:
  PolicyGradient(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : OnPolicyAlgorithm(settings, seat, backend) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    const TrainSettings& train = settings().train;

    stage_batch(rows, {.kind = AdvantageRule::Kind::returns, .gamma = train.gamma});

    const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::plain,
                                  .value = 0,
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    trainer().apply(trainer().gradient(loss, all_units()), step);
    return finish_update(take_metrics(), step);
  }
};

class PolicyGradientConfig final : public AlgorithmConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    job.train.lr = Schedule::constant(0.01);
    job.rollout.batch_mode = BatchMode::complete_episodes;
  }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<PolicyGradient>(job, seat, backend);
  }
};

}  // namespace

AlgorithmChoice pg_algorithm() {
  return {PolicyGradientConfig(),
          {.name = "pg",
           .summary = "Plain policy gradient.",
           .unused_keys = {"train.critic_lr", "model.critic_hidden", "model.critic_input"}}};
}

}  // namespace rollq
