// The step of sac_update.h with autograd, for a CPU or a GPU. On a GPU it is one CUDA graph.
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <array>
#include <numbers>

#include "lib/algorithms/sac/sac_update.h"
#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/trainable.h"
#include "lib/model/squashed.h"

namespace rollq::nn {
namespace {

constexpr std::array kSacMetrics{"value_loss",  "action_value", "critic_gradient_norm",
                                 "policy_loss", "entropy",      "gradient_norm"};
/// So many of those are the critics', and the rest the actor's.
constexpr std::size_t kSacCriticMetrics = 3;

/// Returns actions [rows, size] and their log-probabilities [rows], as SquashedGaussian::draw does.
std::pair<at::Tensor, at::Tensor> squashed_draws(const at::Tensor& scores,
                                                 const at::Tensor& noise) {
  const std::vector<at::Tensor> halves = scores.chunk(2, 1);
  const at::Tensor log_std = halves[1].clamp(kMinLogStd, kMaxLogStd);
  const at::Tensor raw = halves[0].addcmul(log_std.exp(), noise);
  const at::Tensor log_stretch = 2 * (std::numbers::ln2 - raw - at::softplus(-2 * raw));
  return {raw.tanh(), (-0.5 * noise.square() - log_std - kHalfLogTwoPi - log_stretch).sum(1)};
}

class SacInTensors final : public ActorCriticUpdate {
 public:
  explicit SacInTensors(const SacParts& parts)
      : parts_(parts),
        device_(open_device(parts.backend)),
        actor_(parts.actor, device_, parts.backend.precision),
        critics_{Trainable(parts.critic, device_, parts.backend.precision),
                 Trainable(parts.critic, device_, parts.backend.precision)},
        log_temperature_(floats(1)),
        readback_(device_),
        sums_(floats(kSacMetrics.size()).to(at::kDouble)),
        run_(as_graph(parts.backend, device_, [this] { return std::vector{learn(true)}; })),
        run_critics_(
            as_graph(parts.backend, device_, [this] { return std::vector{learn(false)}; })) {
    const std::int64_t count = parts.minibatch;
    const std::int64_t size = parts.actor.outputs();
    const std::vector<std::int64_t> sizes{2 * count * parts.actor.input().size, count * size,
                                          3 * count, 2 * count * size};
    sent_ = floats(sizes[0] + sizes[1] + sizes[2] + sizes[3]);
    const std::vector<at::Tensor> pieces = sent_.split_with_sizes(sizes);
    observations_ = pieces[0].view({2, count, -1});
    taken_ = pieces[1].view({count, size});
    outcomes_ = pieces[2].view({3, count});
    noise_ = pieces[3].view({2, count, size});
  }

  Checkpointable& actor() override { return actor_; }
  Checkpointable& critic(std::size_t which) override { return critics_.at(which); }

  void step(const GradientStep& step) override {
    guarded([&] {
      readback_.begin();
      if (steps_++ == 0) send_temperature();
      send_minibatch(step);
      for (Trainable& critic : critics_) critic.prepare(step.adam.of_critic());
      const bool with_actor = (step.number + 1) % parts_.policy_delay == 0;
      if (with_actor) prepare_actor(step.adam);
      const at::Tensor errors = (with_actor ? run_ : run_critics_)().front();
      if (step.errors.empty()) return;
      readback_.deliver(errors, step.errors);
      readback_.wait();
    });
  }

  Metrics take_metrics() override {
    return guarded([&] {
      for (Trainable* network : {&actor_, &critics_.front(), &critics_.back()})
        network->send_for_weights(readback_);
      const Adam& adam = log_temperature_;
      const at::Tensor sums = readback_.bring_back(sums_.clone());
      const at::Tensor state =
          readback_.bring_back(at::cat({adam.weights, adam.mean, adam.mean_square}));
      sums_.zero_();
      readback_.wait();
      const auto* numbers = state.data_ptr<float>();
      if (parts_.temperature->is_tuned())
        parts_.temperature->state() = {numbers[0], numbers[1], numbers[2], adam.steps};
      Metrics metrics;
      for (std::size_t i = 0; i < kSacMetrics.size(); ++i) {
        const std::int64_t steps = i < kSacCriticMetrics ? steps_ : actor_steps_;
        if (steps > 0)
          metrics[kSacMetrics.at(i)] = sums.data_ptr<double>()[i] / static_cast<double>(steps);
      }
      steps_ = actor_steps_ = 0;
      return metrics;
    });
  }

 private:
  at::Tensor floats(std::int64_t count) const { return actor_.network().flat().new_zeros({count}); }

  void prepare_actor(AdamStep adam) {
    ++actor_steps_;
    actor_.prepare(adam);
    adam.max_gradient_norm = 0;
    adam.weight_decay = 0;
    if (parts_.temperature->is_tuned()) log_temperature_.prepare(adam);
  }

  void send_temperature() {
    const Temperature::State& state = parts_.temperature->state();
    log_temperature_.weights.fill_(state.logarithm);
    log_temperature_.mean.fill_(state.mean);
    log_temperature_.mean_square.fill_(state.mean_square);
    log_temperature_.steps = state.steps;
  }

  void send_minibatch(const GradientStep& step) {
    const Transitions& drawn = step.drawn;
    std::vector<float> numbers;
    numbers.reserve(sent_.numel());
    for (const std::span<const float> piece : std::initializer_list<std::span<const float>>{
             drawn.staged.get<float>(staged::kObservation),
             drawn.staged.get<float>(staged::kAction), drawn.rewards, drawn.discounts,
             drawn.weights}) {
      numbers.insert(numbers.end(), piece.begin(), piece.end());
    }
    RandomStream random = step.random;
    for (std::int64_t i = 0; i < noise_.numel(); ++i)
      numbers.push_back(static_cast<float>(random.normal()));
    if (std::ssize(numbers) != sent_.numel()) throw Error("a minibatch of SAC has the wrong size");
    overwrite(sent_, numbers);
  }

  at::Tensor lower_value(const at::Tensor& observations, const at::Tensor& actions,
                         WeightSet set) const {
    const at::Tensor pairs = at::cat({observations, actions}, 1);
    const at::Tensor one = critics_[0](pairs, set).squeeze(1);
    const at::Tensor other = critics_[1](pairs, set).squeeze(1);
    return at::where(other < one, other, one);
  }

  at::Tensor critic_targets(const at::Tensor& temperature) const {
    const c10::NoGradGuard no_gradient;
    const auto [actions, log_probs] = squashed_draws(actor_(observations_[1]), noise_[1]);
    const at::Tensor later = lower_value(observations_[1], actions, WeightSet::target);
    return outcomes_[0].addcmul(outcomes_[1], later - temperature * log_probs);
  }

  void train_actor(const at::Tensor& temperature) {
    const auto [actions, log_probs] = squashed_draws(actor_(observations_[0]), noise_[0]);
    const at::Tensor loss =
        (temperature * log_probs - lower_value(observations_[0], actions, WeightSet::current))
            .mean();
    const at::Tensor entropy = -log_probs.detach().mean();
    sums_.narrow(0, 3, 3).add_(at::stack({loss, entropy, actor_.minimize(loss)}).detach());

    if (parts_.temperature->is_tuned())
      log_temperature_.step(entropy.view({1}) - parts_.temperature->target_entropy());
  }

  /// Returns the mean size of each transition's two TD errors.
  at::Tensor learn(bool with_actor) {
    const at::Tensor temperature = log_temperature_.weights.exp();
    const at::Tensor targets = critic_targets(temperature);
    const at::Tensor pairs = at::cat({observations_[0], taken_}, 1);
    std::vector<at::Tensor> error_sizes;
    for (const Trainable& critic : critics_) {
      const at::Tensor values = critic(pairs).squeeze(1);
      const at::Tensor errors = values - targets;
      const at::Tensor loss = (outcomes_[2] * errors.square()).mean() / 2;
      sums_.narrow(0, 0, 3).add_(at::stack({loss, values.mean(), critic.minimize(loss)}).detach(),
                                 0.5);
      error_sizes.push_back(errors.detach().abs());
    }

    if (with_actor) train_actor(temperature);
    for (const Trainable& critic : critics_) critic.update_target(parts_.tau);
    return (error_sizes[0] + error_sizes[1]) / 2;
  }

  SacParts parts_;
  at::Device device_;
  Trainable actor_;
  std::array<Trainable, 2> critics_;
  Adam log_temperature_;
  AsyncReadback readback_;
  /// The sums of kSacMetrics over the steps since take_metrics.
  at::Tensor sums_;
  std::int64_t steps_ = 0;
  std::int64_t actor_steps_ = 0;
  /// A minibatch crosses to the device in one copy, and the other four are views of it.
  /// Observations and noise have the later rows second. The outcomes are rewards, discounts and
  /// weights.
  at::Tensor sent_, observations_, taken_, outcomes_, noise_;
  FixedWork run_;
  FixedWork run_critics_;
};

std::unique_ptr<ActorCriticUpdate> sac_in_tensors(const SacParts& parts) {
  return guarded([&] { return std::make_unique<SacInTensors>(parts); });
}

}  // namespace
}  // namespace rollq::nn

extern "C" [[gnu::visibility("default")]] const rollq::SacUpdateMaker kRollqSacInTensors =
    rollq::nn::sac_in_tensors;
