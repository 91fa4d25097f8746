// Soft actor-critic with a tuned temperature (Haarnoja et al. 2018, "Soft Actor-Critic Algorithms
// and Applications"). The actor is a squashed Gaussian, and two critics value an observation with
// an action. Each row that enters replay earns a fixed share of a gradient step.
#include "lib/algorithms/sac/sac.h"

#include <array>
#include <cmath>
#include <numeric>

#include "lib/algorithms/model_algorithm.h"
#include "lib/algorithms/sac/temperature.h"
#include "lib/algorithms/twin_critics.h"
#include "lib/backends/backend.h"
#include "lib/batch/replay.h"
#include "lib/model/squashed.h"

namespace rollq {
namespace {

constexpr std::string_view kCriticsPart = "critics.";
constexpr std::string_view kTemperaturePart = "temperature.";
constexpr std::string_view kSacStepsPart = "gradient_steps";
constexpr std::string_view kExplorationPart = "exploration";

/// Keeps the actor's noise apart from the other streams of Purpose::shuffle.
constexpr std::uint64_t kNoiseStream = 0x736163;

class Sac final : public ModelAlgorithm {
 public:
  Sac(const JobSettings& settings, const Seat& seat, const ModelSpec& actor,
      const BackendChoice& backend, const SacSettings& own)
      : ModelAlgorithm(settings, seat, backend, TwinCritics::saved_floats(actor)),
        tau_(own.tau),
        count_(own.replay.minibatch),
        size_(actor.outputs),
        replay_(settings, own.replay, seat),
        critics_(actor, count_, settings.seed, backend),
        temperature_(own, actor.outputs),
        on_device_(make_soft_steps({&trainer(), critics_.trainers()},
                                   {.transitions = own.replay.minibatch,
                                    .tunes_temperature = own.tune_temperature,
                                    .target_entropy = temperature_.target_entropy()})),
        rows_(count_),
        noise_(2 * count_ * size_),
        scores_(2 * count_ * 2 * size_),
        draws_(2 * count_ * size_),
        actions_(2 * count_ * size_),
        log_probs_(2 * count_),
        targets_(count_) {
    std::iota(rows_.begin(), rows_.end(), 0U);
    grads_ = actor_terms_.add<float>(staged::kGradOutput, {std::ssize(rows_), actor.last_width()});
  }

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    const ObservationFilter current = filter();
    AdamStep step = adam_step(steps);
    step.epsilon = kPyTorchAdamEpsilon;

    const std::int64_t earned = replay_.add(rows);
    SoftSums sums;
    if (on_device_) on_device_->begin(temperature_.state());
    for (std::int64_t done = 0; done < earned; ++done) {
      const Transitions& drawn = replay_.draw(current, steps);
      trainer().stage(drawn.staged);
      draw_noise();
      on_device_ ? step_on_device(drawn, step) : step_on_host(drawn, step, sums);
      critics_.update_targets(static_cast<float>(tau_));
      ++gradient_steps_;
      exploration_ = 0;
    }
    if (on_device_ && earned > 0) sums = on_device_->finish(temperature_.state());
    return finish_update(sums, earned, step);
  }

  Policy policy() const override {
    Policy policy = ModelAlgorithm::policy();
    policy.exploration = exploration_;
    return policy;
  }

  Columns weights() const override {
    Columns all = ModelAlgorithm::weights();
    all.merge(critics_.weights(), kCriticsPart);
    return all;
  }

  Columns save() const override {
    Columns state = ModelAlgorithm::save();
    state.merge(critics_.save(), kCriticsPart);
    state.merge(temperature_.save(), kTemperaturePart);
    state.set(kSacStepsPart, Column::of(std::array{gradient_steps_}));
    state.set(kExplorationPart, Column::of(std::array{exploration_}));
    return state;
  }

  void load(const Columns& state) override {
    ModelAlgorithm::load(state);
    critics_.load(state.under(kCriticsPart));
    temperature_.load(state.under(kTemperaturePart));
    gradient_steps_ = state.get<std::int64_t>(kSacStepsPart, {1}).front();
    exploration_ = state.get<float>(kExplorationPart, {1}).front();
  }

  /// Only SAC has such an actor. Without its critics, the first steps would undo what it learnt.
  void start_from(const Columns& state) override {
    ModelAlgorithm::start_from(state);
    critics_.start_from(state.under(kCriticsPart));
    temperature_.start_from(state.under(kTemperaturePart));
    exploration_ = 0;
  }

  bool awaits_first_step() const override { return gradient_steps_ == 0; }
  Replay* replay() override { return &replay_; }

 private:
  void draw_noise() {
    RandomStream random(
        derive_key(settings().seed, Purpose::shuffle, gradient_steps_, kNoiseStream));
    std::ranges::generate(noise_, [&] { return random.normal(); });
  }

  void step_on_device(const Transitions& drawn, const AdamStep& step) {
    std::vector<float> errors(replay_.is_prioritized() ? count_ : 0);
    on_device_->step({drawn.rewards, drawn.discounts, drawn.weights, noise_}, step, errors);
    replay_.prioritize(errors);
  }

  void step_on_host(const Transitions& drawn, const AdamStep& step, SoftSums& sums) {
    draw_actions();
    replay_.prioritize(train_critics(drawn, step));
    sums.policy_loss += train_actor(drawn, step);
    const double entropy = drawn_entropy();
    sums.entropy += entropy;
    temperature_.tune(entropy, step);
  }

  SquashedGaussian gaussian(std::size_t row, std::size_t element) const {
    return {scores_[2 * row * size_ + element], scores_[(2 * row + 1) * size_ + element]};
  }

  /// The actor draws anew for each observation, and then for each later one.
  void draw_actions() {
    trainer().score(WeightSet::current, 0, scores_);
    for (std::size_t row = 0; row < 2 * count_; ++row) {
      log_probs_[row] = 0;
      for (std::size_t i = 0, at = row * size_; i < size_; ++i, ++at) {
        draws_[at] = gaussian(row, i).draw(noise_[at]);
        actions_[at] = static_cast<float>(draws_[at].action);
        log_probs_[row] += draws_[at].log_prob;
      }
    }
  }

  /// An estimate, from the actions drawn for the first observations.
  double drawn_entropy() const {
    return -std::accumulate(log_probs_.begin(), log_probs_.begin() + count_, 0.0) / count_;
  }

  /// Towards reward + discount * (the lower target Q(s', a') - temperature * log p(a' | s')).
  /// Returns each transition's error.
  std::span<const float> train_critics(const Transitions& drawn, const AdamStep& step) {
    const auto later = critics_.target_values(drawn, std::span(actions_).subspan(count_ * size_));
    const double temperature = temperature_.value();
    for (std::size_t row = 0; row < count_; ++row) {
      const double soft_value = later[row] - temperature * log_probs_[count_ + row];
      targets_[row] = static_cast<float>(drawn.rewards[row] + drawn.discounts[row] * soft_value);
    }
    return critics_.learn(drawn, targets_, step);
  }

  /// On the mean of temperature * log p(a | s) - the lower Q(s, a), through the drawn action a.
  /// Returns that loss.
  double train_actor(const Transitions& drawn, const AdamStep& step) {
    const auto [values, by_action] =
        critics_.differentiate(drawn, std::span(actions_).first(count_ * size_));
    const double temperature = temperature_.value();
    double loss = 0;
    for (std::size_t row = 0; row < count_; ++row) {
      loss += temperature * log_probs_[row] - values[row];
      for (std::size_t i = 0, at = row * size_; i < size_; ++i, ++at) {
        const SquashedGrads by = gaussian(row, i).grads(draws_[at], -by_action[at], temperature);
        grads_[2 * row * size_ + i] = static_cast<float>(by.mean);
        grads_[(2 * row + 1) * size_ + i] = static_cast<float>(by.log_std);
      }
    }
    trainer().stage(actor_terms_);
    trainer().apply(trainer().linear_gradient(rows_), step);
    return loss / count_;
  }

  Metrics finish_update(const SoftSums& sums, std::int64_t earned, const AdamStep& step) {
    count_update();
    Metrics metrics = replay_.metrics();
    metrics.insert({{"gradient_steps", static_cast<double>(gradient_steps_)},
                    {"temperature", temperature_.value()},
                    {"lr", step.lr}});
    if (earned == 0) return metrics;
    const LossStatistics critics = critics_.take_statistics();
    const LossStatistics statistics{.policy_loss = sums.policy_loss / earned,
                                    .value_loss = critics.value_loss,
                                    .entropy = sums.entropy / earned,
                                    .gradient_norm = trainer().take_statistics().gradient_norm};
    require_finite(first_non_finite(statistics), step);
    require_finite(std::isfinite(temperature_.value()) ? "" : "the temperature", step);
    metrics.insert({{"policy_loss", statistics.policy_loss},
                    {"value_loss", statistics.value_loss},
                    {"entropy", statistics.entropy},
                    {"action_value", critics.action_value},
                    {"gradient_norm", statistics.gradient_norm},
                    {"critic_gradient_norm", critics.gradient_norm}});
    return metrics;
  }

  double tau_;
  /// Transitions in a minibatch, and elements in an action.
  std::size_t count_;
  std::size_t size_;
  Replay replay_;
  TwinCritics critics_;
  Temperature temperature_;
  /// Null where the host takes the steps.
  std::unique_ptr<SoftSteps> on_device_;
  std::int64_t gradient_steps_ = 0;
  /// Workers draw uniformly at random until the actor has learnt something.
  float exploration_ = 1;

  /// Of the step under way. Those from noise_ to log_probs_ hold the later observations too.
  std::vector<std::uint32_t> rows_;
  std::vector<double> noise_;
  std::vector<float> scores_;
  std::vector<SquashedDraw> draws_;
  std::vector<float> actions_;
  std::vector<double> log_probs_;
  std::vector<float> targets_;
  Columns actor_terms_;
  /// Those in actor_terms_.
  std::span<float> grads_;
};

}  // namespace

std::unique_ptr<Algorithm> make_sac(const JobSettings& job, const Seat& seat,
                                    const BackendChoice& backend, const SacSettings& own) {
  return std::make_unique<Sac>(job, seat, job.algorithm->model(job, seat), backend, own);
}

}  // namespace rollq
