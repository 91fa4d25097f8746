// Proximal policy optimisation (Schulman et al. 2017). The ratio is clipped around the policy that
// the update starts from, and rows of an older one are reweighted: see lib/batch/advantages.h.
#include "lib/algorithms/on_policy.h"

namespace rollq {
namespace {

struct PpoSettings {
  int epochs = 8;
  /// A batch is split evenly into ceil(rows / minibatch) parts.
  int minibatch = 256;
  double gae_lambda = 0.95;
  Schedule clip = Schedule::constant(0.2);
  double value_loss = 0.5;
};

class Ppo final : public OnPolicyAlgorithm {
 public:
  Ppo(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
      const PpoSettings& own)
      : OnPolicyAlgorithm(settings, seat, backend), ppo_(own) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    const TrainSettings& train = settings().train;

    stage_batch(rows, {.kind = AdvantageRule::Kind::generalized,
                       .gamma = train.gamma,
                       .lambda = ppo_.gae_lambda});

    const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::clipped,
                                  .clip = static_cast<float>(ppo_.clip.at(steps)),
                                  .value = static_cast<float>(ppo_.value_loss),
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    run_epochs({ppo_.epochs, ppo_.minibatch}, loss, step);

    const TrainerMetrics statistics = take_metrics();
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"kl", statistics.kl},
                    {"clip_fraction", statistics.clip_fraction},
                    {"explained_variance", statistics.advantages.explained_variance}});
    return metrics;
  }

 private:
  PpoSettings ppo_;
};

class PpoConfig final : public AlgorithmConfig {
 public:
  void describe(SettingKeys& keys) override {
    const auto add = [&](const std::string& name, Field field, std::string help) {
      keys.add(name, std::move(field), OnResume::free, std::move(help));
    };
    add("epochs", whole_field(ppo_.epochs, 1, 1000), "Passes over each batch.");
    add("minibatch", whole_field(ppo_.minibatch, 1, 1'000'000'000),
        "The most rows in a gradient step. A batch is split evenly, or taken whole if it is "
        "smaller.");
    add("gae_lambda", real_field(ppo_.gae_lambda, 0, 1),
        "The λ of generalised advantage estimation.");
    add("clip", schedule_field(ppo_.clip, 0, 1000),
        "How far the probability ratio may move from 1 before it is clipped.");
    add("value_loss", real_field(ppo_.value_loss, 0, 1000), "The weight of the critic's loss.");
  }

  void check(const JobSettings& /*job*/, const KeyChecker& check) const override {
    check.schedule("train.clip", ppo_.clip);
  }

  AlgorithmNeeds needs() const override { return {.critic = true}; }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<Ppo>(job, seat, backend, ppo_);
  }

 private:
  PpoSettings ppo_;
};

}  // namespace

AlgorithmChoice ppo_algorithm() {
  return {PpoConfig(), {.name = "ppo", .summary = "Proximal policy optimisation."}};
}

}  // namespace rollq
