// A user's whole update, in Python. Sampling, replay, the observation filter and checkpoints stay
// here.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <optional>

#include "lib/algorithms/model_algorithm.h"
#include "lib/algorithms/python_actor_critic.h"
#include "lib/algorithms/replay_keys.h"
#include "lib/backends/python/descriptions.h"
#include "lib/backends/python/remote_network.h"
#include "lib/batch/observations.h"
#include "lib/batch/replay.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/job/job_scripts.h"
#include "lib/job/seat_model.h"

namespace rollq {
namespace {

constexpr std::string_view kCallsPart = "gradient_steps";
constexpr std::string_view kChancePart = "exploration";

/// How workers turn the model's outputs into actions.
enum class PolicyKind : std::uint8_t { stochastic, action_values, squashed, deterministic };

struct UserSettings {
  PolicyKind policy = PolicyKind::stochastic;
  bool critic = false;
  bool has_replay = false;
  ReplaySettings replay{.n_step = 1};
  Schedule epsilon = Schedule::constant(0);
};

/// The columns that only the user's code reads.
Columns user_terms(const Columns& rows, std::span<const RowSegment> segments,
                   const TrainSettings& train) {
  Columns terms;
  const Shape shape{static_cast<std::int64_t>(segments.back().end)};
  std::ranges::transform(rows.get<float>(row::kReward), terms.add<float>("reward", shape).begin(),
                         [&](float reward) { return reward * train.reward_scale; });
  for (const std::string_view name : {row::kTerminated, row::kTruncated, row::kCut}) {
    std::ranges::copy(rows.get<std::uint8_t>(name), terms.add<float>(name, shape).begin());
  }
  std::ranges::transform(rows.get<std::uint8_t>(row::kTerminated),
                         terms.add<float>("discount", shape).begin(),
                         [&](std::uint8_t ends) { return ends != 0 ? 0 : train.gamma; });
  terms.set("log_prob", rows.at(row::kLogProb));
  return terms;
}

class UserAlgorithm final : public ModelAlgorithm {
 public:
  UserAlgorithm(const JobSettings& job, const Seat& seat, const BackendChoice& backend,
                const UserSettings& own)
      : ModelAlgorithm(job, seat, /*other_floats=*/0.0),
        own_(own),
        object_(python::Child::idle_or_new(learning_script(job, seat).content),
                opening(learning_script(job, seat), backend)),
        network_(object_, 0),
        chance_(own.has_replay ? 1 : static_cast<float>(own.epsilon.at(0))) {
    if (own.has_replay) replay_.emplace(job, own.replay, seat);
    attach(network_);
  }

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    replay_ ? learn_from_replay(rows, steps) : learn_from_batch(rows, steps);
    if (calls_ > 0) chance_ = static_cast<float>(own_.epsilon.at(steps));

    count_update();
    if (const std::string what = first_non_finite({}); !what.empty()) {
      throw Error(fmt::format("{} became NaN or infinite in update {}; look in {}", what, updates(),
                              settings().algorithm.name()));
    }
    Metrics metrics = replay_ ? replay_->metrics() : Metrics();
    if (replay_) metrics["gradient_steps"] = static_cast<double>(calls_);
    if (own_.policy != PolicyKind::stochastic) metrics["epsilon"] = chance_;
    metrics.merge(python::metrics_in(object_.call("take_metrics").arrays));
    return metrics;
  }

  Policy policy() const override {
    Policy policy = ModelAlgorithm::policy();
    if (own_.policy != PolicyKind::stochastic) policy.exploration = chance_;
    return policy;
  }

  Columns save() const override {
    Columns state = ModelAlgorithm::save();
    state.set(kCallsPart, Column::of(std::array{calls_}));
    state.set(kChancePart, Column::of(std::array{chance_}));
    return state;
  }

  void load(const Columns& state) override {
    ModelAlgorithm::load(state);
    calls_ = state.get<std::int64_t>(kCallsPart, {1}).front();
    chance_ = state.get<float>(kChancePart, {1}).front();
  }

  bool awaits_first_step() const override { return calls_ == 0; }
  Replay* replay() override { return replay_ ? &*replay_ : nullptr; }

 private:
  /// What the user's code finds in `settings`, beside train.params.
  python::Json settings_at(std::int64_t steps) const {
    const TrainSettings& train = settings().train;
    return {{"lr", train.lr.at(steps)},
            {"entropy", train.entropy.at(steps)},
            {"gamma", train.gamma},
            {"max_gradient_norm", train.max_gradient_norm},
            {"steps", steps}};
  }

  python::Json opening(const Script& code, const BackendChoice& backend) const {
    if (model().memory != Memory::none) {
      throw InputError(code.name +
                       R"(: an algorithm of your own cannot train a recurrent model; use "ppo" )"
                       "with a train.loss");
    }
    python::Json values = python::opening("algorithm", model(), backend, code);
    values["algorithm"] = python::code_json(code);
    values["settings"] = settings_at(0);
    return values;
  }

  Columns learn(Columns batch, std::int64_t steps) {
    const python::Json values{{"number", calls_++},
                              {"settings", settings_at(steps)},
                              {"errors", replay_ && replay_->is_prioritized()}};
    return object_.call("update", {values, std::move(batch)}).arrays;
  }

  void learn_from_replay(const Columns& rows, std::int64_t steps) {
    const ObservationFilter current = filter();
    for (std::int64_t left = replay_->add(rows); left > 0; --left) {
      const Columns answer = learn(staged_for_python(replay_->draw(current, steps)), steps);
      if (replay_->is_prioritized()) replay_->prioritize(answer.get<float>("errors"));
    }
  }

  void learn_from_batch(const Columns& rows, std::int64_t steps) {
    const std::vector<RowSegment> segments = segments_of(rows);
    Columns batch = staged_with_next_rows(model(), rows, segments);
    if (!model().input().bytes) {
      Column observations = batch.at(staged::kObservation);
      filter().apply(observations.as<float>(), observations.as<float>());
    }
    batch.merge(user_terms(rows, segments, settings().train), staged::kUserPrefix);
    learn(std::move(batch), steps);
  }

  UserSettings own_;
  python::RemoteObject object_;
  python::RemoteNetwork network_;
  std::optional<Replay> replay_;
  std::int64_t calls_ = 0;
  /// The chance of a random action, which is 1 until replay has earned a step.
  float chance_;
};

class UserConfig final : public AlgorithmConfig {
 public:
  void describe(SettingKeys& keys) override {
    keys.add("policy",
             enum_field(own_.policy, {"stochastic", "action_values", "squashed", "deterministic"}),
             OnResume::fixed, "How workers turn the model's outputs into actions.");
    keys.add("critic", boolean_field(own_.critic), OnResume::fixed,
             "A built-in model returns a value too.");
    keys.add("epsilon", schedule_field(own_.epsilon, 0, 1), OnResume::free,
             "Unless the policy is stochastic, the chance of an action drawn uniformly at random.");
    keys.add("replay", boolean_field(own_.has_replay), OnResume::fixed,
             "`update` gets minibatches from replay, and not each batch as it comes.");
    describe_replay(keys, own_.replay);
  }

  void derive(const JobSettings& /*job*/, const SettingKeys& keys) override {
    if (own_.policy == PolicyKind::action_values && !keys.stated("train.epsilon")) {
      own_.epsilon = {1, 0.05, 20'000};
    }
  }

  NamedSchedules schedules() override {
    return {{"train.priority_correction", &own_.replay.priority_correction},
            {"train.epsilon", &own_.epsilon}};
  }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    if (own_.has_replay) return check_replay(job, own_.replay, check);
    // A stored job states every key, so those that keep their defaults must pass.
    UserSettings usual;
    SettingKeys of_replay;
    of_replay.begin_table("train");
    describe_replay(of_replay, usual.replay);
    for (const SettingKey& key : of_replay.all()) {
      if (check.keys().value(key.name) == key.field.write()) continue;
      check.refuse({key.name, "train.replay"},
                   "that key is for replay; set train.replay to true, or give your own settings "
                   "under [train.params]");
    }
  }

  void check_seat(const JobSettings& /*job*/, const Seat& seat,
                  const KeyChecker& check) const override {
    const FlatSpace& action = seat.action;
    const auto is_bound = [](float limit) { return std::isfinite(limit); };
    const bool is_bounded_box = action.kind == FlatSpace::Kind::box &&
                                std::ranges::all_of(action.low, is_bound) &&
                                std::ranges::all_of(action.high, is_bound);
    const bool is_of_values = own_.policy == PolicyKind::action_values;
    if (own_.policy != PolicyKind::stochastic &&
        !(is_of_values ? action.kind == FlatSpace::Kind::discrete : is_bounded_box)) {
      check.refuse({"train.policy"},
                   fmt::format(R"(it needs {}, and the actions are {}; use "stochastic")",
                               is_of_values ? "one discrete action" : "a box with finite bounds",
                               action.describe()));
    }
    if (own_.has_replay) check_replay_fits(own_.replay, seat, check);
  }

  ModelSpec model(const JobSettings& job, const Seat& seat) const override {
    constexpr std::array kHeads{Head::action_values, Head::squashed, Head::deterministic};
    ModelSpec spec = model_for(seat, job.model, own_.critic && job.model.module.empty());
    if (own_.policy != PolicyKind::stochastic) {
      spec.head() = kHeads.at(static_cast<std::size_t>(own_.policy) - 1);
    }
    return spec;
  }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return std::make_unique<UserAlgorithm>(job, seat, backend, own_);
  }

 private:
  UserSettings own_;
};

}  // namespace

AlgorithmChoice user_algorithm(std::string target) {
  return {UserConfig(),
          {.name = std::move(target),
           .unused_keys = {"train.loss", "train.critic_lr", "train.adam_epsilon",
                           "train.weight_decay", "train.normalize_rewards"}}};
}

}  // namespace rollq
