// IMPALA (Espeholt et al. 2018): an actor and a critic that learn from rows of older policies,
// corrected by V-trace. With train.clip the objective is PPO's, which makes it APPO.
#include <algorithm>

#include "learner/algorithms/on_policy.h"
#include "learner/algorithms/vtrace.h"
#include "lib/core/statistics.h"

namespace rollq {
namespace {

class Impala final : public OnPolicyAlgorithm {
 public:
  Impala(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : OnPolicyAlgorithm(settings, seat, backend, /*critic=*/true) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    using Objective = PolicyGradientLoss::Objective;
    const TrainSettings& train = settings().train;
    const ImpalaSettings& impala = settings().impala;

    const std::vector<RowSegment> segments = segments_of(rows);
    const std::vector<float> rewards = reward_scaler().scale(rows, segments);
    const std::vector<float> values = stage_decisions(rows, segments);
    const Vtrace trace =
        vtrace(segments, rewards, values, ratios(),
               {train.gamma, impala.gae_lambda, impala.max_ratio, impala.max_trace});
    Columns weights;
    weights.set(staged::kWeight, Column::of(trace.weights));
    trainer().stage(weights);
    stage_estimates(rows, segments, {rewards, trace.advantages, values, trace.targets});

    const bool clips = impala.clip.start > 0 || impala.clip.end > 0;
    const PolicyGradientLoss loss{.objective = clips ? Objective::clipped : Objective::plain,
                                  .clip = static_cast<float>(impala.clip.at(steps)),
                                  .value = static_cast<float>(impala.value_loss),
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    run_epochs({impala.epochs, impala.minibatch}, loss, step);

    const LossStatistics statistics = trainer().take_statistics();
    std::vector<float> errors(trace.targets.size());
    std::transform(trace.targets.begin(), trace.targets.end(), values.begin(), errors.begin(),
                   std::minus());
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"ratio_mean", mean_of(trace.weights)},
                    {"explained_variance", explained_variance(errors, trace.targets)}});
    if (clips) metrics.insert({{"kl", statistics.kl}, {"clip_fraction", statistics.clip_fraction}});
    return metrics;
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_impala(const JobSettings& settings, const Seat& seat,
                                       const BackendChoice& backend) {
  return std::make_unique<Impala>(settings, seat, backend);
}

}  // namespace rollq
