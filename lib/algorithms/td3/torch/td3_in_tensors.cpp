// The step of td3_update.h with autograd, for a CPU or a GPU.
#include <ATen/TensorOperators.h>
#include <c10/core/GradMode.h>

#include "lib/algorithms/td3/td3_update.h"
#include "lib/algorithms/torch/actor_critic_in_tensors.h"
#include "lib/backends/torch/device.h"

namespace rollq::nn {
namespace {

class Td3InTensors final : public ActorCriticInTensors {
 public:
  Td3InTensors(const ActorCriticParts& parts, const Td3Settings& td3)
      : ActorCriticInTensors(parts, 1, {"policy_loss", "gradient_norm"}), td3_(td3) {}

 private:
  at::Tensor later_values(const at::Tensor& observations, const at::Tensor& noise) const {
    const c10::NoGradGuard no_gradient;
    const double clip = td3_.target_noise_clip;
    const at::Tensor actions = actor_(observations, WeightSet::target)
                                   .tanh_()
                                   .add_((noise * td3_.target_noise).clamp_(-clip, clip))
                                   .clamp_(-1, 1);
    return critics_(pairs_of(observations, actions), WeightSet::target).amin(0);
  }

  at::Tensor learn(const TensorTransitions& rows, const at::Tensor& noise,
                   bool with_actor) override {
    at::Tensor errors = train_critics(rows, later_values(rows.later_observations, noise[0]));
    if (!with_actor) return errors;
    const at::Tensor actions = actor_(rows.observations).tanh();
    const at::Tensor loss = -critics_[0](pairs_of(rows.observations, actions)).mean();
    add_actor_metrics({loss, actor_.minimize(loss)});
    actor_.update_target(parts_.tau);
    critics_.update_targets(parts_.tau);
    return errors;
  }

  Td3Settings td3_;
};

std::unique_ptr<ActorCriticUpdate> td3_in_tensors(const ActorCriticParts& parts,
                                                  const Td3Settings& td3) {
  return guarded([&] { return std::make_unique<Td3InTensors>(parts, td3); });
}

}  // namespace
}  // namespace rollq::nn

extern "C" [[gnu::visibility("default")]] const rollq::Td3UpdateMaker kRollqTd3InTensors =
    rollq::nn::td3_in_tensors;
