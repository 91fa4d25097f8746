#include "lib/algorithms/python_actor_critic.h"

#include <array>

#include "lib/algorithms/twin_critics.h"
#include "lib/backends/python/descriptions.h"
#include "lib/backends/python/remote_network.h"
#include "lib/job/job_scripts.h"

namespace rollq {
namespace {

/// The actor's description, with a critic's network in place of its own.
python::Json critic_json(const ModelSpec& actor, const Script& module, const Script& code) {
  ModelSpec spec =
      module.empty() ? critic_model(actor) : ModelSpec{.heads = {{Head::action_values, 1}}};
  spec.script = module;
  python::Json critic = python::model_json(spec, code);
  critic.update({{"size", actor.input().size},
                 {"frames", actor.input().frames},
                 {"bytes", actor.input().bytes},
                 {"action_size", actor.outputs()}});
  return critic;
}

python::Json actor_critic_opening(const JobSettings& job, const Seat& seat, const ModelSpec& actor,
                                  const BackendChoice& backend, double tau) {
  const Script code = learning_script(job, seat);
  python::Json values = python::opening("actor_critic", actor, backend, code);
  values["tau"] = tau;
  values["loss"] = python::code_json(loss_script(job, seat));
  for (const std::uint64_t which : {0, 1}) {
    python::Json critic = critic_json(actor, critic_script(job, seat), code);
    if (!critic["module"].is_null()) {
      critic["module"]["seed"] = derive_key(job.seed, Purpose::weights, which, 1);
    }
    values["critics"].push_back(std::move(critic));
  }
  return values;
}

class ActorCriticInPython final : public ActorCriticUpdate {
 public:
  ActorCriticInPython(const Column& files, python::Json opening, const ModelSpec& actor,
                      ActorCriticRule rule)
      : rule_(std::move(rule)),
        size_(actor.outputs()),
        object_(python::Child::idle_or_new(files), std::move(opening)),
        networks_{{{object_, 0}, {object_, 1}, {object_, 2}}} {}

  Checkpointable& actor() override { return networks_[0]; }
  Checkpointable& critic(std::size_t which) override { return networks_.at(1 + which); }

  void step(const GradientStep& step) override {
    const bool with_actor = (step.number + 1) % rule_.policy_delay == 0;
    python::Message call{{{"number", step.number},
                          {"with_actor", with_actor},
                          {"temperature", rule_.temperature ? rule_.temperature() : 0},
                          {"adam", python::adam_json(step.adam)},
                          {"critic_adam", python::adam_json(step.adam.of_critic())}},
                         staged_for_python(step.drawn)};
    // SAC draws for the first observations too, and before the later ones.
    const Shape shape{rule_.temperature ? 2 : 1, std::ssize(step.drawn.rewards), size_};
    RandomStream random = step.random;
    for (float& noise : call.arrays.add<float>("noise", shape)) {
      noise = static_cast<float>(rule_.noise(random));
    }
    const Columns answer = object_.call("step", std::move(call)).arrays;
    std::ranges::copy(answer.get<float>("errors").first(step.errors.size()), step.errors.begin());
    if (with_actor && rule_.tune) rule_.tune(answer.get<double>("entropy").front(), step.adam);
  }

  Metrics take_metrics() override {
    return python::metrics_in(object_.call("take_metrics").arrays);
  }

 private:
  ActorCriticRule rule_;
  std::int64_t size_;
  python::RemoteObject object_;
  std::array<python::RemoteNetwork, 3> networks_;
};

}  // namespace

std::unique_ptr<ActorCriticUpdate> actor_critic_in_python(const JobSettings& job, const Seat& seat,
                                                          const ModelSpec& actor,
                                                          const BackendChoice& backend,
                                                          ActorCriticRule rule) {
  python::Json opening = actor_critic_opening(job, seat, actor, backend, rule.tau);
  return std::make_unique<ActorCriticInPython>(learning_script(job, seat).content,
                                               std::move(opening), actor, std::move(rule));
}

Columns staged_for_python(const Transitions& drawn) {
  Columns terms;
  terms.set("reward", Column::of(drawn.rewards));
  terms.set("discount", Column::of(drawn.discounts));
  terms.set("weight", Column::of(drawn.weights));
  Columns all = drawn.staged;
  all.merge(terms, staged::kUserPrefix);
  return all;
}

}  // namespace rollq
