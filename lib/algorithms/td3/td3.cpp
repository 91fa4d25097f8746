// Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018, algorithm 1). In each
// step:
//   1. a' is the target actor's action at s' plus clipped noise, kept within [-1, 1].
//   2. Each critic moves towards r + discount * min Q_target(s', a').
//   3. In every policy_delay-th step, the actor climbs the first critic and all targets move by
//   tau.
#include <numeric>

#include "lib/algorithms/actor_critic.h"
#include "lib/algorithms/python_actor_critic.h"
#include "lib/algorithms/twin_critics.h"
#include "lib/backends/backend.h"
#include "lib/core/portable_math.h"
#include "lib/job/job_scripts.h"

namespace rollq {
namespace {

/// The noises are standard deviations, for actions between -1 and 1.
struct Td3Settings {
  int policy_delay = 2;
  double exploration_noise = 0.1;
  double target_noise = 0.2;
  double target_noise_clip = 0.5;

  double draw_target_noise(RandomStream& random) const {
    return std::clamp(target_noise * random.normal(), -target_noise_clip, target_noise_clip);
  }
};

class Td3Update final : public ActorCriticUpdate {
 public:
  Td3Update(const ModelSpec& actor, const BackendChoice& backend, int minibatch, double tau,
            const Td3Settings& td3)
      : td3_(td3),
        tau_(static_cast<float>(tau)),
        actor_(make_trainer(actor, backend)),
        critics_(actor, minibatch, backend),
        rows_(minibatch),
        actions_(rows_.size() * actor.outputs()),
        targets_(minibatch),
        grads_(actor_terms_.add<float>(staged::kGradOutput, {minibatch, actor.outputs()})) {
    std::iota(rows_.begin(), rows_.end(), 0U);
  }

  Checkpointable& actor() override { return *actor_; }
  Checkpointable& critic(std::size_t which) override { return critics_[which]; }

  void step(const GradientStep& step) override {
    actor_->stage(step.drawn.staged);
    train_critics(step);
    if ((step.number + 1) % td3_.policy_delay != 0) return;
    train_actor(step);
    actor_->update_target(tau_);
    critics_.update_targets(tau_);
  }

  Metrics take_metrics() override {
    Metrics metrics = critics_.take_metrics();
    if (actor_steps_ == 0) return metrics;
    metrics["policy_loss"] = std::exchange(policy_loss_, 0) / std::exchange(actor_steps_, 0);
    metrics["gradient_norm"] = actor_->take_metrics().gradient_norm;
    return metrics;
  }

 private:
  void train_critics(const GradientStep& step) {
    actor_->forward(
        {.scores = actions_, .first_scored = rows_.size(), .weights = WeightSet::target});
    RandomStream random = step.random;
    for (float& action : actions_) {
      const double noise = td3_.draw_target_noise(random);
      action = static_cast<float>(std::clamp(portable::tanh(action) + noise, -1.0, 1.0));
    }
    const std::span<const float> later = critics_.target_values(step.drawn, actions_);
    for (const std::size_t row : rows_) {
      targets_[row] = step.drawn.rewards[row] + step.drawn.discounts[row] * later[row];
    }
    critics_.learn(step, targets_);
  }

  /// Takes a step on the mean of -Q1(s, tanh(actor(s))).
  void train_actor(const GradientStep& step) {
    actor_->forward({.scores = actions_});
    for (float& action : actions_) action = portable::tanh(action);
    const auto [values, by_action] =
        critics_.differentiate(step.drawn, actions_, TwinCritics::Climbed::first);
    for (std::size_t i = 0; i < actions_.size(); ++i) {
      grads_[i] = -by_action[i] * (1 - actions_[i] * actions_[i]);
    }
    actor_->stage(actor_terms_);
    actor_->apply(actor_->gradient(BackwardLoss(), rows_), step.adam);
    policy_loss_ -= std::accumulate(values.begin(), values.end(), 0.0) / values.size();
    ++actor_steps_;
  }

  Td3Settings td3_;
  float tau_;
  std::unique_ptr<Trainer> actor_;
  TwinCritics critics_;

  /// These are sums over the actor's steps since take_metrics.
  double policy_loss_ = 0;
  int actor_steps_ = 0;

  /// These belong to the step under way.
  std::vector<std::uint32_t> rows_;
  std::vector<float> actions_;
  std::vector<float> targets_;
  Columns actor_terms_;
  /// The elements of actor_terms_.
  std::span<float> grads_;
};

class Td3 final : public ReplayActorCritic {
 public:
  Td3(const JobSettings& job, const Seat& seat, const BackendChoice& backend,
      const ReplaySettings& replay, double tau, const Td3Settings& td3)
      : ReplayActorCritic(job, seat, replay),
        log_noise_(static_cast<float>(portable::log(td3.exploration_noise))) {
    if (learning_script(job, seat).is_python()) {
      use(actor_critic_in_python(
          job, seat, model(), backend,
          {tau, td3.policy_delay, std::bind_front(&Td3Settings::draw_target_noise, td3)}));
      return;
    }
    use(std::make_unique<Td3Update>(model(), backend, replay.minibatch, tau, td3));
  }

  /// The noise is a setting and is not learnt, so a resume may change it.
  Policy policy() const override {
    Policy policy = ReplayActorCritic::policy();
    std::ranges::fill(policy.weights.add<float>("actor.log_std", {model().outputs()}), log_noise_);
    return policy;
  }

 private:
  float log_noise_;
};

class Td3Config final : public ActorCriticConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    ActorCriticConfig::set_defaults(job);
    job.train.lr = Schedule::constant(1e-3);
  }

  void describe(SettingKeys& keys) override {
    ActorCriticConfig::describe(keys);
    keys.add("policy_delay", whole_field(td3_.policy_delay, 1, 1000), OnResume::free,
             "The critics' gradient steps for each step of the actor and of the targets.");
    keys.add("exploration_noise", real_field(td3_.exploration_noise, 1e-6, 10), OnResume::free,
             "The standard deviation of the noise that workers add to actions between -1 and 1.");
    keys.add("target_noise", real_field(td3_.target_noise, 0, 10), OnResume::free,
             "The standard deviation of the noise that is added to the target actor's actions.");
    keys.add("target_noise_clip", real_field(td3_.target_noise_clip, 0, 10), OnResume::free,
             "The largest size of that noise.");
  }

  ModelSpec model(const JobSettings& job, const Seat& seat) const override {
    ModelSpec spec = AlgorithmConfig::model(job, seat);
    spec.head() = Head::deterministic;
    return spec;
  }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<Td3>(job, seat, backend, replay_, tau_, td3_);
  }

 private:
  Td3Settings td3_;
};

}  // namespace

AlgorithmChoice td3_algorithm() {
  TaskDefaults images = ActorCriticConfig::image_defaults();
  // At 1e-3 an actor with convolutions soon saturates its tanh, and gets no more gradient.
  images.settings.emplace_back("train.lr = 1e-4");
  return {Td3Config(),
          {.name = "td3",
           .summary = "Twin delayed DDPG from replay, for continuous actions.",
           .unused_keys = ActorCriticConfig::unused_keys(),
           .task_defaults = {images},
           .takes_critic_module = true}};
}

}  // namespace rollq
