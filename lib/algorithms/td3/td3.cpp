// Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018).
#include "lib/algorithms/actor_critic.h"
#include "lib/algorithms/python_actor_critic.h"
#include "lib/algorithms/td3/td3_update.h"
#include "lib/backends/backend.h"
#include "lib/core/portable_math.h"
#include "lib/job/job_scripts.h"

namespace rollq {
namespace {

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
    const Td3UpdateMaker make = steps_in_tensors(backend, model())
                                    ? torch_function<Td3UpdateMaker>(kTd3InTensorsSymbol)
                                    : td3_on_trainers;
    use(make(parts(backend, tau, td3.policy_delay), td3));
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
