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
  /// Each of these two is 0 for none.
  double value_clip = 0;
  double target_kl = 0;
  bool recompute_advantages = false;
};

/// Every epoch has the same rows and as many steps, so their means weigh the same.
TrainerMetrics mean_over(const std::vector<TrainerMetrics>& epochs) {
  const auto count = static_cast<double>(epochs.size());
  TrainerMetrics mean{{}, epochs.front().advantages};
  for (const TrainerMetrics& epoch : epochs) {
    for (double LossStatistics::* part :
         {&LossStatistics::policy_loss, &LossStatistics::value_loss, &LossStatistics::entropy,
          &LossStatistics::kl, &LossStatistics::clip_fraction, &LossStatistics::gradient_norm}) {
      mean.*part += epoch.*part / count;
    }
    for (const auto& [name, value] : epoch.user_loss) mean.user_loss[name] += value / count;
  }
  return mean;
}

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
                                  .entropy = static_cast<float>(train.entropy.at(steps)),
                                  .value_clip = static_cast<float>(ppo_.value_clip)};
    const AdamStep step = adam_step(steps);
    // Reading metrics waits for a GPU, so they are read after each epoch only for a target_kl.
    std::vector<TrainerMetrics> readings;
    bool stopped = false;
    const auto between_epochs = [&] {
      if (ppo_.target_kl > 0) stopped = readings.emplace_back(take_metrics()).kl > ppo_.target_kl;
      if (ppo_.recompute_advantages && !stopped) recompute_advantages();
      return !stopped;
    };
    run_epochs({ppo_.epochs, ppo_.minibatch, between_epochs}, loss, step);
    if (!stopped) readings.push_back(take_metrics());

    const TrainerMetrics statistics = mean_over(readings);
    Metrics metrics = finish_update(statistics, step);
    if (ppo_.target_kl > 0) metrics["epochs"] = static_cast<double>(readings.size());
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
    add("value_clip", real_field(ppo_.value_clip, 0, 1e30),
        "How far a value may move in one update before its loss is clipped, in scaled rewards; 0 "
        "for no clipping.");
    add("target_kl", real_field(ppo_.target_kl, 0, 1000),
        "An update ends after an epoch whose mean `kl` is above this; 0 for never.");
    add("recompute_advantages", boolean_field(ppo_.recompute_advantages),
        "Each epoch gets new advantages and value targets, from the critic as it is by then.");
  }

  NamedSchedules schedules() override { return {{"train.clip", &ppo_.clip}}; }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    if (!ppo_.recompute_advantages || job.train.loss.empty()) return;
    check.refuse(
        {"train.recompute_advantages", "train.loss"},
        "your own code sees each batch's advantages once; set train.recompute_advantages to false");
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
  // docs/scores.md says how these were chosen, and what they reach.
  const TaskDefaults continuous{
      TaskKind::continuous,
      {R"(model.observation_filter = "mean_std")", R"(model.activation = "relu")",
       R"(model.layer_norm = "critic")", "model.critic_hidden = [128, 128]", "model.log_std = -0.5",
       "train.lr = { start = 6e-4, end = 0, stretch = true }", "train.gamma = 0.996",
       "train.gae_lambda = 0.85", "train.entropy = 0.002", "train.normalize_rewards = true",
       "train.epochs = 10", "train.target_kl = 0.02", "train.recompute_advantages = true"}};
  // These are the settings of CleanRL's PPO for Atari.
  const TaskDefaults images{TaskKind::images,
                            {R"(model.initialization = "orthogonal")",
                             "train.lr = { start = 2.5e-4, end = 0, stretch = true }",
                             "train.entropy = 0.01", "train.epochs = 4", "train.clip = 0.1"}};
  return {PpoConfig(),
          {.name = "ppo",
           .summary = "Proximal policy optimisation.",
           .task_defaults = {continuous, images}}};
}

}  // namespace rollq
