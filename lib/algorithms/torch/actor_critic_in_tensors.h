// What the steps of SAC and TD3 in tensors share: their minibatch and noise, the critics' step, and
// the metrics. On a GPU a whole step is one CUDA graph, and the host sends nothing for it.
#pragma once

#include <array>

#include "lib/algorithms/actor_critic_update.h"
#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/minibatches.h"
#include "lib/backends/torch/twin_networks.h"

namespace rollq::nn {

class ActorCriticInTensors : public ActorCriticUpdate {
 public:
  Checkpointable& actor() final { return actor_; }
  Checkpointable& critic(std::size_t which) final { return critics_[which]; }
  ReplayCopy* replay_copy() final { return minibatches_.copy(); }
  void step(const GradientStep& step) override;
  Metrics take_metrics() override;

 protected:
  /// Each step draws normal noise of [noise_sets, minibatch, action elements]. `actor_metrics` name
  /// what is given to add_actor_metrics.
  ActorCriticInTensors(const ActorCriticParts& parts, std::int64_t noise_sets,
                       std::vector<std::string> actor_metrics);

  /// The work of one step, which a graph may hold. Returns what train_critics did.
  virtual at::Tensor learn(const TensorTransitions& rows, const at::Tensor& noise,
                           bool with_actor) = 0;

  bool is_step_of_actor(const GradientStep& step) const {
    return (step.number + 1) % parts_.policy_delay == 0;
  }

  /// The rows that the critics take.
  static at::Tensor pairs_of(const at::Tensor& observations, const at::Tensor& actions);

  /// Takes a step on weight * (Q - target)^2 / 2, where target = reward + discount * `later`.
  /// Returns Q - target, [2, rows].
  at::Tensor train_critics(const TensorTransitions& rows, const at::Tensor& later);

  void add_actor_metrics(at::TensorList numbers);

  ActorCriticParts parts_;
  at::Device device_;
  Trainable actor_;
  TwinNetworks critics_;
  AsyncReadback readback_;

 private:
  void plan_noise(std::int64_t number);
  FixedWork graph_of(bool with_actor);

  Minibatches minibatches_;
  /// The noise of kMostPlanned steps from `first_planned_` on, and i64[1]: the one that is next.
  at::Tensor noise_, noise_cursor_;
  std::int64_t first_planned_ = -1;
  std::int64_t next_number_ = -1;

  std::vector<std::string> actor_metrics_;
  /// These are sums over the steps since take_metrics.
  at::Tensor critic_sums_, actor_sums_;
  std::int64_t steps_ = 0;
  std::int64_t actor_steps_ = 0;

  /// A step without the actor, and one with it.
  std::array<FixedWork, 2> graphs_;
};

}  // namespace rollq::nn
