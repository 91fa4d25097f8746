// Asynchronous advantage actor-critic (Mnih et al. 2016). A worker plays with a copy of the weights
// and computes the gradient there: see lib/rollout/gradient_report.h. What is left for the learner
// is a step of Adam. producer/drivers/async_lanes.h bounds how old a gradient may be.
#include "lib/algorithms/on_policy.h"
#include "lib/rollout/gradient_report.h"

namespace rollq {
namespace {

class A3c final : public OnPolicyAlgorithm {
 public:
  A3c(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : OnPolicyAlgorithm(settings, seat, backend, /*critic=*/true) {}

  /// `sent` has passed check_gradient_report.
  Metrics update(const Columns& sent, std::int64_t steps) override {
    const auto figure = [&](std::string_view name) { return sent.get<double>(name).front(); };

    const AdamStep step = adam_step(steps);
    trainer().apply(trainer().adopt(sent.under(report::kGradient)), step);
    merge_into_filter(sent.under(report::kObservations));

    LossStatistics statistics = trainer().take_statistics();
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

}  // namespace

std::unique_ptr<Algorithm> make_a3c(const JobSettings& settings, const Seat& seat,
                                    const BackendChoice& backend) {
  return std::make_unique<A3c>(settings, seat, backend);
}

}  // namespace rollq
