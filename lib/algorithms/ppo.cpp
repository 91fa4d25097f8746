// Proximal policy optimisation (Schulman et al. 2017). The ratio is clipped around the policy that
// the update starts from, and rows of an older one are reweighted: see importance.h.
#include "lib/algorithms/on_policy.h"

namespace rollq {
namespace {

class Ppo final : public OnPolicyAlgorithm {
 public:
  Ppo(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : OnPolicyAlgorithm(settings, seat, backend, /*critic=*/true) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    const TrainSettings& train = settings().train;
    const PpoSettings& ppo = settings().ppo;

    stage_batch(
        rows,
        {.kind = AdvantageRule::Kind::generalized, .gamma = train.gamma, .lambda = ppo.gae_lambda});

    const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::clipped,
                                  .clip = static_cast<float>(ppo.clip.at(steps)),
                                  .value = static_cast<float>(ppo.value_loss),
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    run_epochs({ppo.epochs, ppo.minibatch}, loss, step);

    const LossStatistics statistics = take_statistics();
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"kl", statistics.kl},
                    {"clip_fraction", statistics.clip_fraction},
                    {"explained_variance", estimates().explained_variance}});
    return metrics;
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_ppo(const JobSettings& settings, const Seat& seat,
                                    const BackendChoice& backend) {
  return std::make_unique<Ppo>(settings, seat, backend);
}

}  // namespace rollq
