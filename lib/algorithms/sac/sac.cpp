// Soft actor-critic with a tuned temperature (Haarnoja et al. 2018, "Soft Actor-Critic Algorithms
// and Applications"). The actor is a squashed Gaussian, and two critics value an observation with
// an action.
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "lib/algorithms/actor_critic.h"
#include "lib/algorithms/python_actor_critic.h"
#include "lib/algorithms/sac/sac_update.h"
#include "lib/backends/backend.h"
#include "lib/job/job_scripts.h"

namespace rollq {
namespace {

constexpr std::string_view kTemperaturePart = "temperature.";

class Sac final : public ReplayActorCritic {
 public:
  Sac(const JobSettings& job, const Seat& seat, const BackendChoice& backend,
      const ReplaySettings& replay, double tau, const TemperatureSettings& temperature,
      int policy_delay)
      : ReplayActorCritic(job, seat, replay), temperature_(temperature, model().outputs()) {
    if (learning_script(job, seat).is_python()) {
      use(actor_critic_in_python(job, seat, model(), backend,
                                 {tau, policy_delay, &RandomStream::normal,
                                  std::bind_front(&Temperature::value, &temperature_),
                                  std::bind_front(&Temperature::tune, &temperature_)}));
      return;
    }
    const SacUpdateMaker make = steps_in_tensors(backend, model())
                                    ? torch_function<SacUpdateMaker>(kSacInTensorsSymbol)
                                    : sac_on_trainers;
    use(make(parts(backend, tau, policy_delay), temperature_));
  }

  Metrics update(const Columns& rows, std::int64_t steps) override {
    Metrics metrics = ReplayActorCritic::update(rows, steps);
    require_finite(std::isfinite(temperature_.value()) ? "" : "the temperature", adam_step(steps));
    metrics["temperature"] = temperature_.value();
    return metrics;
  }

  Columns save() const override {
    Columns state = ReplayActorCritic::save();
    state.merge(temperature_.save(), kTemperaturePart);
    return state;
  }

  void load(const Columns& state) override {
    ReplayActorCritic::load(state);
    temperature_.load(state.under(kTemperaturePart));
  }

  void start_from(const Columns& state) override {
    ReplayActorCritic::start_from(state);
    temperature_.start_from(state.under(kTemperaturePart));
  }

 private:
  Temperature temperature_;
};

class SacConfig final : public ActorCriticConfig {
 public:
  void describe(SettingKeys& keys) override {
    ActorCriticConfig::describe(keys);
    keys.add("policy_delay", whole_field(policy_delay_, 1, 1000), OnResume::free,
             "The critics' gradient steps for each step of the actor and of the temperature.");
    keys.add("temperature", real_field(temperature_.temperature, 1e-9, 1e6), OnResume::free,
             "The weight of entropy beside the rewards; if it is tuned, the one to start from.");
    keys.add("tune_temperature", boolean_field(temperature_.is_tuned), OnResume::free,
             "Moves the temperature until the policy's entropy is `target_entropy`.");
    const auto entropy_field = [](double& nats) { return real_field(nats, -1e6, 1e6); };
    keys.add("target_entropy", optional_field(temperature_.target_entropy, entropy_field),
             OnResume::free, "In nats, of actions between -1 and 1.")
        .default_note = "minus the number of elements in an action";
  }

  void check_seat(const JobSettings& job, const Seat& seat,
                  const KeyChecker& check) const override {
    ActorCriticConfig::check_seat(job, seat, check);
    // A uniform draw has the most entropy. The temperature would rise for ever towards more.
    const double most = static_cast<double>(seat.action.size()) * std::numbers::ln2;
    if (temperature_.is_tuned && temperature_.target_entropy >= most) {
      check.refuse({"train.target_entropy"},
                   fmt::format("no policy over {} has more than {:.3f} nats; ask for less",
                               seat.action.describe(), most));
    }
  }

  ModelSpec model(const JobSettings& job, const Seat& seat) const override {
    ModelSpec spec = AlgorithmConfig::model(job, seat);
    spec.head() = Head::squashed;
    return spec;
  }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<Sac>(job, seat, backend, replay_, tau_, temperature_, policy_delay_);
  }

 private:
  TemperatureSettings temperature_;
  int policy_delay_ = 1;
};

}  // namespace

AlgorithmChoice sac_algorithm() {
  // docs/scores.md says how these were chosen, and what they reach.
  const TaskDefaults continuous{
      TaskKind::continuous,
      {R"(model.observation_filter = "mean_std")", "train.lr = 1e-3", "train.minibatch = 128",
       "train.learning_starts = 5000", "train.tau = 0.01", "train.policy_delay = 2"}};
  TaskDefaults images = ActorCriticConfig::image_defaults();
  // The higher rate was chosen without convolutions.
  images.settings.emplace_back("train.lr = 3e-4");
  return {SacConfig(),
          {.name = "sac",
           .summary = "Soft actor-critic from replay, for continuous actions.",
           .unused_keys = ActorCriticConfig::unused_keys(),
           .task_defaults = {continuous, images},
           .takes_critic_module = true}};
}

}  // namespace rollq
