// Behaviour cloning (Pomerleau 1991): one pass over each batch raises the log-probability of the
// logged actions. That is a plain policy gradient in which every advantage is 1.
#include <numeric>

#include "lib/algorithms/model_algorithm.h"
#include "lib/batch/minibatches.h"
#include "lib/batch/observations.h"
#include "lib/batch/rows.h"

namespace rollq {
namespace {

class BehaviourCloning final : public ModelAlgorithm {
 public:
  BehaviourCloning(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                   int minibatch)
      : ModelAlgorithm(settings, seat, backend), minibatch_(minibatch) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    std::vector<std::uint32_t> decisions = stage(rows);
    const PolicyGradientLoss loss{
        .objective = PolicyGradientLoss::Objective::plain,
        .value = 0,
        .entropy = static_cast<float>(settings().train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    for (const auto minibatch : minibatches_of(decisions, minibatch_, settings().seed, updates())) {
      trainer().apply(trainer().gradient(loss, minibatch), step);
    }

    count_update();
    const TrainerMetrics statistics = trainer().take_metrics();
    require_finite(first_non_finite(statistics), step);
    return {{"policy_loss", statistics.policy_loss},
            {"entropy", statistics.entropy},
            {"gradient_norm", statistics.gradient_norm},
            {"lr", step.lr}};
  }

 private:
  /// Returns the staged rows' numbers.
  std::vector<std::uint32_t> stage(const Columns& rows) {
    std::vector<std::uint32_t> numbers(rows.at(row::kAction).rows());
    std::iota(numbers.begin(), numbers.end(), 0U);
    Columns batch = staged_observations(model(), rows, segments_of(rows));
    if (!model().input().bytes) {
      Column observations = batch.at(staged::kObservation);
      filter().apply(observations.as<float>(), observations.as<float>());
    }
    batch.set(staged::kAction, rows.at(row::kAction));
    if (const Column* masks = rows.find(row::kMask)) batch.set(staged::kMask, *masks);
    const Column ones = Column::of(std::vector(numbers.size(), 1.0F));
    batch.set(staged::kAdvantage, ones);
    batch.set(staged::kWeight, ones);
    // The plain objective has no ratio.
    batch.add<float>(staged::kProximalLogProb, ones.shape());
    trainer().stage(batch);
    return numbers;
  }

  int minibatch_;
};

class BehaviourCloningConfig final : public AlgorithmConfig {
 public:
  void describe(SettingKeys& keys) override {
    keys.add("minibatch", whole_field(minibatch_, 1, 1'000'000'000), OnResume::free,
             "The most rows in a gradient step. A batch is split evenly, or taken whole if it is "
             "smaller.");
  }

  AlgorithmNeeds needs() const override {
    return {.online = false, .offline = true, .rewards = false};
  }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<BehaviourCloning>(job, seat, backend, minibatch_);
  }

 private:
  int minibatch_ = 256;
};

}  // namespace

AlgorithmChoice bc_algorithm() {
  return {BehaviourCloningConfig(),
          {.name = "bc",
           .summary = "Behaviour cloning [from logs](offline.md).",
           .unused_keys = {"train.loss", "train.reward_scale", "train.critic_lr", "model.critic",
                           "model.critic_hidden", "model.critic_input"}}};
}

}  // namespace rollq
