// The equations of lib/algorithms/sac.cpp, in tensors.
#include "lib/model/soft_steps.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "lib/backends/torch/cuda_graph.h"
#include "lib/backends/torch/device.h"
#include "lib/backends/torch/device_trainer.h"
#include "lib/backends/torch/models.h"
#include "lib/model/squashed.h"

namespace rollq::nn {
namespace {

struct Draws {
  /// f32[rows, size]
  at::Tensor actions;
  /// f64[rows]
  at::Tensor log_probs;
};

/// As SquashedGaussian::draw, from the actor's f64[rows, 2 * size].
Draws squashed_draws(const at::Tensor& scores, const at::Tensor& noise) {
  const std::vector<at::Tensor> halves = scores.chunk(2, 1);
  const at::Tensor log_std = halves[1].clamp(kMinLogStd, kMaxLogStd);
  const at::Tensor raw = halves[0].addcmul(log_std.exp(), noise);
  const at::Tensor log_stretch = 2 * (std::numbers::ln2 - raw - at::softplus(-2 * raw));
  return {raw.tanh().to(at::kFloat),
          (-0.5 * noise.square() - log_std - kHalfLogTwoPi - log_stretch).sum(1)};
}

class TorchSoftSteps final : public SoftSteps {
 public:
  TorchSoftSteps(const SoftTrainers& trainers, const SoftRule& rule)
      : actor_(dynamic_cast<DeviceTrainer&>(*trainers.actor)),
        critics_{&dynamic_cast<DeviceTrainer&>(*trainers.critics[0]),
                 &dynamic_cast<DeviceTrainer&>(*trainers.critics[1])},
        rule_(rule),
        count_(rule.transitions),
        rows_(static_cast<std::size_t>(count_)) {
    std::iota(rows_.begin(), rows_.end(), 0U);
    const Network& network = actor_.network_of(WeightSet::current);
    const at::Tensor& like = network.flat();
    const std::int64_t size = network.spec().outputs;
    observations_ = like.new_empty({2 * count_, network.spec().inputs});
    scores_ = like.new_empty({2 * count_, 2 * size}, at::kDouble);
    state_ = like.new_empty({State::count}, at::kDouble);
    sent_ =
        like.new_empty({Factor::count + Outcome::count * count_ + 2 * count_ * size}, at::kDouble);
    const auto parts =
        sent_.split_with_sizes({Factor::count, Outcome::count * count_, 2 * count_ * size});
    factors_ = parts[0];
    outcomes_ = parts[1].view({Outcome::count, count_});
    noise_ = parts[2].view({2 * count_, size});
    for (DeviceTrainer* critic : critics_) {
      critic->hold({{std::string(staged::kAction), like.new_zeros({count_}, at::kInt)}});
    }
    const auto fixed = [&](FixedWork work) {
      return actor_.replays() ? as_graph(like.device(), std::move(work)) : work;
    };
    find_targets_ = fixed([this] { return std::vector{targets()}; });
    find_grads_ = fixed([this] { return std::vector{grads()}; });
  }

  void begin(const TemperatureState& temperature) override {
    std::vector<double> state(State::count);
    state[State::logarithm] = temperature.logarithm;
    state[State::mean] = temperature.mean;
    state[State::mean_square] = temperature.mean_square;
    tunings_ = temperature.steps;
    guarded([&] { overwrite(state_, state); });
  }

  void step(const SoftTerms& terms, const AdamStep& step, std::span<float> errors) override {
    guarded([&] {
      send_terms(terms, step);
      train_critics(step);
      actor_.hold({{std::string(staged::kGradOutput), find_grads_().front().alias()}});
      actor_.apply(actor_.linear_gradient(rows_), step);
      if (errors.empty()) return;
      const at::Tensor both =
          critics_[0]->latest_errors().abs() + critics_[1]->latest_errors().abs();
      actor_.readback().deliver(both / 2, errors);
      actor_.readback().wait();
    });
  }

  SoftSums finish(TemperatureState& temperature) override {
    return guarded([&] {
      for (DeviceTrainer* critic : critics_) critic->send_for_statistics();
      actor_.send_for_statistics();
      const at::Tensor on_host = actor_.readback().bring_back(state_);
      actor_.readback().wait();
      const auto* state = on_host.data_ptr<double>();
      temperature = {state[State::logarithm], state[State::mean], state[State::mean_square],
                     tunings_};
      return SoftSums{state[State::policy_loss], state[State::entropy]};
    });
  }

 private:
  /// The elements of state_.
  struct State {
    enum : std::uint8_t { logarithm, mean, mean_square, policy_loss, entropy, count };
  };
  /// Those of factors_, which are for the temperature's Adam.
  struct Factor {
    enum : std::uint8_t { mean_rate, square_rate, unbias, epsilon, rate, count };
  };
  /// The rows of outcomes_.
  struct Outcome {
    enum : std::uint8_t { rewards, discounts, weights, count };
  };

  void send_terms(const SoftTerms& terms, const AdamStep& step) {
    std::vector<double> numbers(Factor::count);
    if (rule_.tunes_temperature) {
      const auto steps = static_cast<double>(++tunings_);
      numbers[Factor::mean_rate] = 1 - step.beta1;
      numbers[Factor::square_rate] = 1 - step.beta2;
      numbers[Factor::unbias] = 1 / (1 - std::pow(step.beta2, steps));
      numbers[Factor::epsilon] = step.epsilon;
      numbers[Factor::rate] = step.lr / (1 - std::pow(step.beta1, steps));
    }
    for (const std::span<const float> row : {terms.rewards, terms.discounts, terms.weights}) {
      numbers.insert(numbers.end(), row.begin(), row.end());
    }
    numbers.insert(numbers.end(), terms.noise.begin(), terms.noise.end());
    if (std::ssize(numbers) != sent_.numel()) throw Error("a step of SAC has terms of wrong sizes");
    overwrite(sent_, numbers);
    observations_.copy_(actor_.batch().column(staged::kObservation, 2 * count_));
  }

  at::Tensor first(const at::Tensor& rows) const { return rows.narrow(0, 0, count_); }
  at::Tensor later(const at::Tensor& rows) const { return rows.narrow(0, count_, count_); }
  at::Tensor temperature() const { return state_[State::logarithm].exp(); }

  at::Tensor lower_value(WeightSet weights, const at::Tensor& observations,
                         const at::Tensor& actions) const {
    const Inputs pairs{at::cat({observations, actions}, 1)};
    const auto value = [&](const DeviceTrainer* critic) {
      return critic->network_of(weights).forward(pairs, {.values = false}).actor.squeeze(1);
    };
    const at::Tensor one = value(critics_[0]);
    const at::Tensor other = value(critics_[1]);
    return at::where(other < one, other, one);
  }

  /// Also leaves the actor's scores for gradients.
  at::Tensor targets() {
    const c10::NoGradGuard no_gradient;
    const Network& actor = actor_.network_of(WeightSet::current);
    scores_.copy_(actor.forward({observations_}, {.values = false}).actor);
    const auto [actions, log_probs] = squashed_draws(later(scores_), later(noise_));
    const at::Tensor soft_values =
        lower_value(WeightSet::target, later(observations_), actions) - temperature() * log_probs;
    return outcomes_[Outcome::rewards]
        .addcmul(outcomes_[Outcome::discounts], soft_values)
        .to(at::kFloat);
  }

  void train_critics(const AdamStep& step) {
    const at::Tensor& taken = actor_.batch().column(staged::kAction, count_);
    const NamedTensors columns{
        {std::string(staged::kObservation), at::cat({first(observations_), taken}, 1)},
        {std::string(staged::kValueTarget), find_targets_().front().alias()},
        {std::string(staged::kWeight), outcomes_[Outcome::weights].to(at::kFloat)}};
    constexpr TemporalDifferenceLoss kLoss{.huber = TemporalDifferenceLoss::kSquared};
    for (DeviceTrainer* critic : critics_) {
      critic->hold(columns);
      critic->apply(critic->gradient(kLoss, rows_, {}), step);
    }
  }

  /// The derivatives of each row's loss by its scores. Also moves state_ on by this step.
  at::Tensor grads() {
    const at::Tensor scores = first(scores_).detach().requires_grad_();
    const auto [actions, log_probs] = squashed_draws(scores, first(noise_));
    const at::Tensor loss =
        (temperature() * log_probs - lower_value(WeightSet::current, first(observations_), actions))
            .sum();
    const at::Tensor by_scores = torch::autograd::grad({loss}, {scores}).front();

    const c10::NoGradGuard no_gradient;
    const at::Tensor entropy = -log_probs.mean();
    state_[State::policy_loss].add_(loss / count_);
    state_[State::entropy].add_(entropy);
    if (rule_.tunes_temperature) tune(entropy - rule_.target_entropy);
    return by_scores.to(at::kFloat);
  }

  void tune(const at::Tensor& gradient) {
    const at::Tensor mean = state_[State::mean].lerp_(gradient, factors_[Factor::mean_rate]);
    const at::Tensor square =
        state_[State::mean_square].lerp_(gradient.square(), factors_[Factor::square_rate]);
    const at::Tensor scale = (square * factors_[Factor::unbias]).sqrt() + factors_[Factor::epsilon];
    state_[State::logarithm].sub_(factors_[Factor::rate] * mean / scale);
  }

  DeviceTrainer& actor_;
  std::array<DeviceTrainer*, 2> critics_;
  SoftRule rule_;
  std::int64_t count_;
  std::vector<std::uint32_t> rows_;
  std::int64_t tunings_ = 0;

  /// Graphs read and write these, so they are only changed in place. The last three are parts
  /// of sent_.
  at::Tensor observations_, scores_, state_, sent_, factors_, outcomes_, noise_;
  FixedWork find_targets_;
  FixedWork find_grads_;
};

}  // namespace

std::unique_ptr<SoftSteps> make_soft_steps(const SoftTrainers& trainers, const SoftRule& rule) {
  return guarded([&] { return std::make_unique<TorchSoftSteps>(trainers, rule); });
}

}  // namespace rollq::nn
