// Asynchronous advantage actor-critic (Mnih et al. 2016). A worker plays with a copy of the weights
// and computes the gradient there: see lib/rollout/gradient_report.h. What is left for the learner
// is a step of Adam. producer/drivers/async_lanes.h bounds how old a gradient may be.
#include "lib/algorithms/on_policy.h"
#include "lib/rollout/gradient_report.h"

namespace rollq {
namespace {

constexpr int kStalenessForEachLane = 4;

class A3c final : public OnPolicyAlgorithm {
 public:
  A3c(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : OnPolicyAlgorithm(settings, seat, backend) {}

  /// `sent` has passed check_gradient_report.
  Metrics update(const Columns& sent, std::int64_t steps) override {
    const auto figure = [&](std::string_view name) { return sent.get<double>(name).front(); };

    const AdamStep step = adam_step(steps);
    trainer().apply(trainer().set_gradient(sent.under(report::kGradient)), step);
    merge_into_filter(sent.under(report::kObservations));

    TrainerMetrics statistics = trainer().take_metrics();
    statistics.policy_loss = figure(report::kPolicyLoss);
    statistics.value_loss = figure(report::kValueLoss);
    statistics.entropy = figure(report::kEntropy);
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"explained_variance", figure(report::kExplainedVariance)}});
    return metrics;
  }

  Policy policy() const override {
    Policy policy = OnPolicyAlgorithm::policy();
    policy.model = model();
    policy.weights = weights();
    policy.with_critic = true;
    return policy;
  }
};

class A3cConfig final : public AlgorithmConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    job.rollout.steps = 32;
    job.rollout.lag = 0;
    job.train.entropy = Schedule::constant(0.01);
  }

  void describe(SettingKeys& keys) override {
    keys.add("max_staleness", whole_field(a3c_.max_staleness, 0, 1'000'000), OnResume::free,
             "A gradient is dropped if more updates than this were made after its weights.")
        .default_note = "4 × `lanes` × (`lag` + 1)";
    keys.add("gae_lambda", real_field(a3c_.gae_lambda, 0, 1), OnResume::free,
             "The λ of generalised advantage estimation; 1 gives n-step returns.");
    keys.add("value_loss", real_field(a3c_.value_loss, 0, 1000), OnResume::free,
             "The weight of the critic's loss.");
  }

  void derive(const JobSettings& job, const SettingKeys& keys) override {
    if (keys.stated("train.max_staleness")) return;
    a3c_.max_staleness = kStalenessForEachLane * job.rollout.lanes * (job.rollout.lag + 1);
  }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    if (!job.train.loss.empty()) {
      check.refuse({"train.loss", "algorithm"},
                   R"(A3C's workers compute only the built-in loss; remove train.loss, or use )"
                   R"("impala" or "ppo")");
    }
    if (job.train.normalize_rewards) {
      check.refuse({"train.normalize_rewards", "algorithm"},
                   "A3C's learner sees no rewards to normalise; use train.reward_scale instead");
    }
  }

  AlgorithmNeeds needs() const override { return {.critic = true, .worker_gradients = a3c_}; }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<A3c>(job, seat, backend);
  }

 private:
  WorkerGradients a3c_;
};

}  // namespace

AlgorithmChoice a3c_algorithm() {
  return {A3cConfig(),
          {.name = "a3c",
           .summary =
               "Asynchronous advantage actor-critic: each update is one lane's gradient, which a "
               "worker computes. It takes neither `train.loss` nor `train.normalize_rewards`.",
           .unused_keys = {"rollout.publish_every", "rollout.half_precision"}}};
}

}  // namespace rollq
