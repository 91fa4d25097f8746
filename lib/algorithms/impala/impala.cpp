// IMPALA (Espeholt et al. 2018): an actor and a critic that learn from rows of older policies,
// corrected by V-trace. With train.clip the objective is PPO's, which makes it APPO.
#include "lib/algorithms/on_policy.h"

namespace rollq {
namespace {

struct ImpalaSettings {
  int epochs = 1;
  int minibatch = 1'000'000;
  double gae_lambda = 1;
  /// 0 throughout for the plain objective.
  Schedule clip = Schedule::constant(0);
  double value_loss = 0.5;
  /// The largest ρ and c of V-trace.
  double max_ratio = 1;
  double max_trace = 1;
};

class Impala final : public OnPolicyAlgorithm {
 public:
  Impala(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
         const ImpalaSettings& own)
      : OnPolicyAlgorithm(settings, seat, backend), impala_(own) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    using Objective = PolicyGradientLoss::Objective;
    const TrainSettings& train = settings().train;

    stage_batch(rows, {.kind = AdvantageRule::Kind::vtrace,
                       .gamma = train.gamma,
                       .lambda = impala_.gae_lambda,
                       .max_ratio = impala_.max_ratio,
                       .max_trace = impala_.max_trace});

    const bool clips = impala_.clip.start > 0 || impala_.clip.end > 0;
    const PolicyGradientLoss loss{.objective = clips ? Objective::clipped : Objective::plain,
                                  .clip = static_cast<float>(impala_.clip.at(steps)),
                                  .value = static_cast<float>(impala_.value_loss),
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    run_epochs({impala_.epochs, impala_.minibatch}, loss, step);

    const TrainerMetrics statistics = take_metrics();
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"ratio_mean", statistics.advantages.ratio_mean},
                    {"explained_variance", statistics.advantages.explained_variance}});
    if (clips) metrics.insert({{"kl", statistics.kl}, {"clip_fraction", statistics.clip_fraction}});
    return metrics;
  }

 private:
  ImpalaSettings impala_;
};

class ImpalaConfig final : public AlgorithmConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    job.rollout.steps = 32;
    job.train.entropy = Schedule::constant(0.01);
  }

  void describe(SettingKeys& keys) override {
    const auto add = [&](const std::string& name, Field field, std::string help) {
      keys.add(name, std::move(field), OnResume::free, std::move(help));
    };
    add("epochs", whole_field(impala_.epochs, 1, 1000),
        "Passes over each batch. With more than one, set `clip`.");
    add("minibatch", whole_field(impala_.minibatch, 1, 1'000'000'000),
        "The most rows in a gradient step. A batch is split evenly, or taken whole if it is "
        "smaller.");
    add("clip", schedule_field(impala_.clip, 0, 1000),
        "Above 0, the objective is clipped as PPO's is (APPO).");
    add("max_ratio", real_field(impala_.max_ratio, 1e-6, 100),
        "V-trace's limit on the importance ratio of a row's own step, ρ.");
    add("max_trace", real_field(impala_.max_trace, 0, 100),
        "Its limit on the ratios that carry later errors back, c; at most `max_ratio`.");
    add("gae_lambda", real_field(impala_.gae_lambda, 0, 1), "Each c is also multiplied by this.");
    add("value_loss", real_field(impala_.value_loss, 0, 1000), "The weight of the critic's loss.");
  }

  NamedSchedules schedules() override { return {{"train.clip", &impala_.clip}}; }

  void check(const JobSettings& /*job*/, const KeyChecker& check) const override {
    if (impala_.max_trace <= impala_.max_ratio) return;
    check.refuse({"train.max_trace", "train.max_ratio"},
                 "V-trace may not converge with these; lower train.max_trace or raise "
                 "train.max_ratio");
  }

  AlgorithmNeeds needs() const override { return {.critic = true}; }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<Impala>(job, seat, backend, impala_);
  }

 private:
  ImpalaSettings impala_;
};

}  // namespace

AlgorithmChoice impala_algorithm() {
  return {
      ImpalaConfig(),
      {.name = "impala",
       .summary = "IMPALA: an actor and a critic, corrected by V-trace. With `clip` it is APPO."}};
}

}  // namespace rollq
