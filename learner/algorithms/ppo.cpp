// Proximal policy optimisation (Schulman et al. 2017). The ratio is clipped around the policy that
// the update starts from, and rows of an older one are reweighted: see importance.h.
#include <algorithm>

#include "learner/algorithms/on_policy.h"
#include "lib/core/random.h"
#include "lib/rollout/returns.h"

namespace rollq {
namespace {

class Ppo final : public OnPolicyAlgorithm {
 public:
  Ppo(const JobSettings& settings, const Seat& seat, const BackendChoice& backend)
      : OnPolicyAlgorithm(settings, seat, backend, /*critic=*/true) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    const TrainSettings& train = settings().train;
    const PpoSettings& ppo = settings().ppo;

    const std::vector<RowSegment> segments = segments_of(rows);
    const std::vector<float> rewards = reward_scaler().scale(rows, segments);
    const std::vector<float> values = stage_decisions(rows, segments);
    const std::vector<float> advantages =
        generalized_advantages(segments, rewards, values, train.gamma, ppo.gae_lambda);
    std::vector<float> targets(advantages.size());
    std::transform(advantages.begin(), advantages.end(), values.begin(), targets.begin(),
                   std::plus());
    const double explained = explained_variance(advantages, targets);
    stage_estimates(rows, segments, {rewards, advantages, values, targets});

    const PolicyGradientLoss loss{.objective = PolicyGradientLoss::Objective::clipped,
                                  .clip = static_cast<float>(ppo.clip.at(steps)),
                                  .value = static_cast<float>(ppo.value_loss),
                                  .entropy = static_cast<float>(train.entropy.at(steps))};
    const AdamStep step = adam_step(steps);
    run_epochs(rewards.size(), loss, step);

    const LossStatistics statistics = trainer().take_statistics();
    Metrics metrics = finish_update(statistics, step);
    metrics.insert({{"value_loss", statistics.value_loss},
                    {"kl", statistics.kl},
                    {"clip_fraction", statistics.clip_fraction},
                    {"explained_variance", explained}});
    return metrics;
  }

 private:
  void run_epochs(std::size_t rows, const PolicyGradientLoss& loss, const AdamStep& step) {
    const auto minibatch = static_cast<std::size_t>(settings().ppo.minibatch);
    std::vector<std::uint32_t> order = all_units();
    const std::size_t parts = std::min((rows + minibatch - 1) / minibatch, order.size());
    RandomStream random(derive_key(static_cast<std::uint64_t>(settings().seed), Purpose::shuffle,
                                   static_cast<std::uint64_t>(updates())));
    for (int epoch = 0; epoch < settings().ppo.epochs; ++epoch) {
      if (parts > 1) random.shuffle(std::span(order));
      for (std::size_t part = 0; part < parts; ++part) {
        const std::size_t begin = order.size() * part / parts;
        const std::size_t end = order.size() * (part + 1) / parts;
        trainer().apply(trainer().gradient(loss, std::span(order).subspan(begin, end - begin)),
                        step);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_ppo(const JobSettings& settings, const Seat& seat,
                                    const BackendChoice& backend) {
  return std::make_unique<Ppo>(settings, seat, backend);
}

}  // namespace rollq
