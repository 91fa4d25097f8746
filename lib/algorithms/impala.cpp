// IMPALA (Espeholt et al. 2018): an actor and a critic that learn from rows of older policies,
// corrected by V-trace. With train.clip the objective is PPO's, which makes it APPO.
#include "lib/algorithms/on_policy.h"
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

    stage_batch(rows, {.kind = AdvantageRule::Kind::vtrace,
                       .gamma = train.gamma,
                       .lambda = impala.gae_lambda,
                       .max_ratio = impala.max_ratio,
                       .max_trace = impala.max_trace});

    const bool clips = impala.clip.start > 0 || impala.clip.end > 0;
    const PolicyGradientLoss loss{.objective = clips ? Objective::clipped : Objective::plain,
                                  .clip = static_cast<float>(impala.clip.at(steps)),
                                  .value = static_cast<float>(impala.value_loss),
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    run_epochs({impala.epochs, impala.minibatch}, loss, step);

    const LossStatistics statistics = take_statistics();
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"ratio_mean", mean_of(estimates().weights)},
                    {"explained_variance", estimates().explained_variance}});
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
