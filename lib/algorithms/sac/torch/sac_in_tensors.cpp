// The step of sac_update.h with autograd, for a CPU or a GPU.
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <c10/core/GradMode.h>

#include <numbers>

#include "lib/algorithms/sac/sac_update.h"
#include "lib/algorithms/torch/actor_critic_in_tensors.h"
#include "lib/backends/torch/device.h"
#include "lib/model/squashed.h"

namespace rollq::nn {
namespace {

/// Returns actions [rows, size] and their log-probabilities [rows], as SquashedGaussian::draw does:
/// log p = -noise^2 / 2 - log_std - log(2 pi) / 2 - 2 (log 2 - raw - softplus(-2 raw)).
std::pair<at::Tensor, at::Tensor> squashed_draws(const at::Tensor& scores,
                                                 const at::Tensor& noise) {
  const std::vector<at::Tensor> halves = scores.chunk(2, 1);
  const at::Tensor log_std = halves[1].clamp(kMinLogStd, kMaxLogStd);
  const at::Tensor raw = halves[0].addcmul(log_std.exp(), noise);
  const double constant =
      static_cast<double>(noise.size(1)) * (kHalfLogTwoPi + 2 * std::numbers::ln2);
  const at::Tensor terms = log_std.addcmul(noise, noise, 0.5).sub(raw + at::softplus(-2 * raw), 2);
  return {raw.tanh(), terms.sum(1).add_(constant).neg_()};
}

class SacInTensors final : public ActorCriticInTensors {
 public:
  SacInTensors(const ActorCriticParts& parts, Temperature& temperature)
      : ActorCriticInTensors(parts, 2, {"policy_loss", "entropy", "gradient_norm"}),
        temperature_(temperature),
        log_temperature_(actor_.network().flat().new_zeros({1})) {}

  void step(const GradientStep& step) override {
    guarded([&] {
      if (!std::exchange(has_temperature_, true)) send_temperature();
      if (!temperature_.is_tuned() || !is_step_of_actor(step)) return;
      AdamStep adam = step.adam;
      adam.max_gradient_norm = adam.weight_decay = 0;
      log_temperature_.prepare(adam);
    });
    ActorCriticInTensors::step(step);
  }

  Metrics take_metrics() override {
    const Adam& adam = log_temperature_;
    const at::Tensor state = guarded(
        [&] { return readback_.bring_back(at::cat({adam.weights, adam.mean, adam.mean_square})); });
    Metrics metrics = ActorCriticInTensors::take_metrics();
    const auto* numbers = state.data_ptr<float>();
    if (temperature_.is_tuned()) {
      temperature_.state() = {numbers[0], numbers[1], numbers[2], adam.steps()};
    }
    // The host's may be loaded before the next step.
    has_temperature_ = false;
    return metrics;
  }

 private:
  void send_temperature() {
    const Temperature::State& state = temperature_.state();
    log_temperature_.weights.fill_(state.logarithm);
    log_temperature_.mean.fill_(state.mean);
    log_temperature_.mean_square.fill_(state.mean_square);
    log_temperature_.set_steps(state.steps);
  }

  /// Returns min Q(s, a) - temperature * log p(a | s) for a drawn action, and that logarithm.
  std::pair<at::Tensor, at::Tensor> soft_values(const at::Tensor& observations,
                                                const at::Tensor& noise,
                                                const at::Tensor& temperature, WeightSet set) {
    const auto [actions, log_probs] = squashed_draws(actor_(observations), noise);
    const at::Tensor lower = std::get<0>(critics_(pairs_of(observations, actions), set).min(0));
    return {lower.addcmul(temperature, log_probs, -1), log_probs};
  }

  at::Tensor learn(const TensorTransitions& rows, const at::Tensor& noise,
                   bool with_actor) override {
    const at::Tensor temperature = log_temperature_.weights.exp();
    const at::Tensor later = [&] {
      const c10::NoGradGuard no_gradient;
      return soft_values(rows.later_observations, noise[1], temperature, WeightSet::target).first;
    }();
    at::Tensor errors = train_critics(rows, later);
    if (with_actor) {
      const auto [values, log_probs] =
          soft_values(rows.observations, noise[0], temperature, WeightSet::current);
      const at::Tensor loss = -values.mean();
      const at::Tensor entropy = -log_probs.detach().mean();
      add_actor_metrics({loss, entropy, actor_.minimize(loss)});
      if (temperature_.is_tuned()) {
        log_temperature_.step(entropy.view({1}) - temperature_.target_entropy());
      }
    }
    critics_.update_targets(parts_.tau);
    return errors;
  }

  Temperature& temperature_;
  Adam log_temperature_;
  bool has_temperature_ = false;
};

std::unique_ptr<ActorCriticUpdate> sac_in_tensors(const ActorCriticParts& parts,
                                                  Temperature& temperature) {
  return guarded([&] { return std::make_unique<SacInTensors>(parts, temperature); });
}

}  // namespace
}  // namespace rollq::nn

extern "C" [[gnu::visibility("default")]] const rollq::SacUpdateMaker kRollqSacInTensors =
    rollq::nn::sac_in_tensors;
