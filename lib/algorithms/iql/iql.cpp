// Implicit Q-learning from logs of continuous actions. Each update is one pass of the step in
// iql_update.h over a batch that was drawn from the log.
#include <fmt/format.h>

#include <array>
#include <numeric>

#include "lib/algorithms/iql/iql_update.h"
#include "lib/algorithms/model_algorithm.h"
#include "lib/algorithms/replay_keys.h"
#include "lib/batch/transition_store.h"

namespace rollq {
namespace {

/// The parts of a saved state, besides the actor's.
constexpr std::array<std::string_view, 3> kValueParts{"critics.0.", "critics.1.", "state_value."};
constexpr std::string_view kStepsPart = "gradient_steps";

/// Each of the three saves its weights, their targets and Adam's two moments.
double floats_of_values(const ModelSpec& actor) {
  constexpr double kCopies = 3 * 4;
  double floats = 0;
  for (const auto& [name, shape] : weight_layout(critic_model(actor))) {
    floats += std::accumulate(shape.begin(), shape.end(), kCopies, std::multiplies());
  }
  return floats;
}

class Iql final : public ModelAlgorithm {
 public:
  Iql(const JobSettings& job, const Seat& seat, const BackendChoice& backend,
      const ReplaySettings& draws, const IqlSettings& iql)
      : ModelAlgorithm(job, seat, floats_of_values(job.algorithm->model(job, seat))),
        seat_(seat),
        n_step_(draws.n_step),
        update_(model(), seat.action, draws.minibatch, iql, backend),
        networks_{&update_.critic(0), &update_.critic(1), &update_.state_value()},
        minibatch_(draws.minibatch) {
    attach(update_.actor());
    for (std::size_t i = 0; i < networks_.size(); ++i) {
      const ModelSpec own = i < 2 ? critic_model(model()) : state_value_model(model());
      networks_[i]->load(initial_weights(own, derive_key(job.seed, Purpose::weights, i, 1), 0,
                                         job.model.initialization));
    }
  }

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    const ObservationFilter current = filter();
    const AdamStep adam = adam_step(steps);
    TransitionStore store(settings().train, n_step_, seat_);
    std::vector<std::int64_t> decisions = store.add_whole(rows);
    RandomStream(derive_key(settings().seed, Purpose::shuffle, updates()))
        .shuffle(std::span(decisions));
    for (std::size_t next = 0; next < decisions.size();) {
      // The last minibatch is filled up from the first.
      for (std::int64_t& number : minibatch_) number = decisions[next++ % decisions.size()];
      store.gather(minibatch_, current, transitions_);
      update_.step({transitions_, adam, gradient_steps_++, RandomStream()});
    }

    count_update();
    Metrics metrics = update_.take_metrics();
    require_finite(first_non_finite({.policy_loss = metrics["policy_loss"],
                                     .value_loss = metrics["value_loss"],
                                     .entropy = metrics["entropy"],
                                     .gradient_norm = metrics["gradient_norm"]}),
                   adam);
    metrics.insert({{"gradient_steps", static_cast<double>(gradient_steps_)}, {"lr", adam.lr}});
    return metrics;
  }

  Columns weights() const override {
    Columns all = ModelAlgorithm::weights();
    for (std::size_t i = 0; i < networks_.size(); ++i) {
      all.merge(networks_[i]->weights(), kValueParts[i]);
    }
    return all;
  }

  Columns save() const override {
    Columns state = ModelAlgorithm::save();
    for (std::size_t i = 0; i < networks_.size(); ++i) {
      state.merge(networks_[i]->save(), kValueParts[i]);
    }
    state.set(kStepsPart, Column::of(std::array{gradient_steps_}));
    return state;
  }

  void load(const Columns& state) override {
    ModelAlgorithm::load(state);
    for (std::size_t i = 0; i < networks_.size(); ++i) {
      networks_[i]->load(state.under(kValueParts[i]));
    }
    gradient_steps_ = state.get<std::int64_t>(kStepsPart, {1}).front();
  }

  /// From another run of IQL it takes the values too. Other algorithms have none that would fit.
  void start_from(const Columns& state) override {
    ModelAlgorithm::start_from(state);
    if (state.under(kValueParts.back()).empty() || !has_same_critic_norm(state)) return;
    for (std::size_t i = 0; i < networks_.size(); ++i) {
      const Columns saved = state.under(kValueParts[i]);
      Columns chosen;
      for (const auto& [name, column] : networks_[i]->weights()) chosen.set(name, saved.at(name));
      networks_[i]->load(chosen);
    }
  }

 private:
  Seat seat_;
  int n_step_;
  IqlUpdate update_;
  /// In the order of kValueParts.
  std::array<Checkpointable*, 3> networks_;
  std::int64_t gradient_steps_ = 0;

  /// Kept from step to step for their memory.
  std::vector<std::int64_t> minibatch_;
  Transitions transitions_;
};

class IqlConfig final : public AlgorithmConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    job.model.hidden = {256, 256};
    job.model.activation = Activation::relu;
    job.model.observation_filter = FilterKind::mean_std;
    job.train.lr = Schedule::constant(3e-4);
    job.train.max_gradient_norm = 0;
    job.train.adam_epsilon = kPyTorchAdamEpsilon;
  }

  void describe(SettingKeys& keys) override {
    describe_transitions(keys, draws_);
    keys.add("expectile", real_field(iql_.expectile, 0.5, 0.999), OnResume::free,
             "A state's value is this expectile of its logged actions' values: 0.5 for their mean, "
             "and towards 1 for their best.");
    keys.add("inverse_temperature", real_field(iql_.inverse_temperature, 0, 1e6), OnResume::free,
             "The actor clones an action with the weight exp(this × its advantage); 0 clones all "
             "alike.");
    keys.add("max_weight", real_field(iql_.max_weight, 1, 1e9), OnResume::free,
             "The limit of that weight.");
    keys.add("tau", real_field(iql_.tau, 1e-6, 1), OnResume::free,
             "The share of the way that the target critics move in each step.");
  }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    if (job.model.convolutions.empty() && job.model.file.empty()) return;
    check.refuse({"algorithm"},
                 "IQL takes no convolutions and no TorchScript model; remove model.convolutions "
                 "and model.file, or "
                 R"(use algorithm "bc")");
  }

  void check_seat(const JobSettings& /*job*/, const Seat& seat,
                  const KeyChecker& check) const override {
    const FlatSpace& action = seat.action;
    if (action.kind != FlatSpace::Kind::box) {
      check.refuse(
          {"algorithm"},
          fmt::format(R"(IQL needs a box of continuous actions, and these are {}; use "{}")",
                      action.describe(), action.kind == FlatSpace::Kind::discrete ? "cql" : "bc"));
    }
    if (seat.observation.is_image()) {
      check.refuse({"algorithm"}, R"(IQL does not take an observation that is an image; use "bc")");
    }
  }

  AlgorithmNeeds needs() const override { return {.online = false, .offline = true}; }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<Iql>(job, seat, backend, draws_, iql_);
  }

 private:
  /// It uses only the keys that say how transitions are drawn.
  ReplaySettings draws_{.minibatch = 256, .n_step = 1};
  IqlSettings iql_;
};

}  // namespace

AlgorithmChoice iql_algorithm() {
  return {IqlConfig(),
          {.name = "iql",
           .summary = "Implicit Q-learning [from logs](offline.md), for continuous actions.",
           .unused_keys = {"train.entropy", "train.loss", "model.critic"}}};
}

}  // namespace rollq
