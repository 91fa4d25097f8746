#include "lib/algorithms/actor_critic.h"

#include <fmt/format.h>

#include <array>
#include <cctype>
#include <cmath>
#include <numeric>

#include "lib/algorithms/replay_keys.h"
#include "lib/algorithms/twin_critics.h"
#include "lib/core/error.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

constexpr std::array<std::string_view, 2> kCriticParts{"critics.0.", "critics.1."};
constexpr std::string_view kStepsTakenPart = "gradient_steps";
constexpr std::string_view kExplorationPart = "exploration";

/// Each of two critics saves its weights, their targets and Adam's two moments.
double floats_of_critics(const ModelSpec& actor) {
  constexpr double kCopies = 2 * 4;
  double floats = 0;
  for (const auto& [name, shape] : weight_layout(critic_model(actor))) {
    floats += std::accumulate(shape.begin(), shape.end(), kCopies, std::multiplies());
  }
  return floats;
}

std::string capitalized_name(const JobSettings& job) {
  std::string name = job.algorithm.name();
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return name;
}

}  // namespace

ReplayActorCritic::ReplayActorCritic(const JobSettings& job, const Seat& seat,
                                     const ReplaySettings& replay)
    : ModelAlgorithm(job, seat, floats_of_critics(job.algorithm->model(job, seat))),
      replay_(job, replay, seat),
      errors_(replay_.is_prioritized() ? replay.minibatch : 0) {}

ActorCriticParts ReplayActorCritic::parts(const BackendChoice& backend, double tau,
                                          int policy_delay) const {
  return {model(),
          critic_model(model()),
          replay_.form(backend.is_like_a_gpu()),
          static_cast<float>(tau),
          policy_delay,
          static_cast<std::uint64_t>(settings().seed),
          backend};
}

void ReplayActorCritic::use(std::unique_ptr<ActorCriticUpdate> update) {
  update_ = std::move(update);
  attach(update_->actor());
  replay_.draw_in(update_->replay_copy());
  if (!settings().model.critic_module.empty()) return;
  for (std::size_t i = 0; i < kCriticParts.size(); ++i) {
    update_->critic(i).load(initial_weights(critic_model(model()),
                                            derive_key(settings().seed, Purpose::weights, i, 1), 0,
                                            settings().model.initialization));
  }
}

Metrics ReplayActorCritic::update(const Columns& rows, std::int64_t steps) {
  add_to_filter(rows);
  const ObservationFilter current = filter();
  const AdamStep adam = adam_step(steps);

  const std::int64_t earned = replay_.add(rows);
  for (std::int64_t done = 0; done < earned; ++done) {
    const RandomStream noise(noise_key(settings().seed, gradient_steps_));
    update_->step({replay_.draw(current, steps), adam, gradient_steps_++, noise, errors_});
    replay_.prioritize(errors_);
    exploration_ = 0;
  }

  count_update();
  Metrics metrics = replay_.metrics();
  metrics.insert({{"gradient_steps", static_cast<double>(gradient_steps_)}, {"lr", adam.lr}});
  if (earned == 0) return metrics;
  Metrics means = update_->take_metrics();
  metrics.insert(means.begin(), means.end());
  require_finite(first_non_finite({.policy_loss = means["policy_loss"],
                                   .value_loss = means["value_loss"],
                                   .entropy = means["entropy"],
                                   .gradient_norm = means["gradient_norm"]}),
                 adam);
  return metrics;
}

Policy ReplayActorCritic::policy() const {
  Policy policy = ModelAlgorithm::policy();
  policy.exploration = exploration_;
  return policy;
}

Columns ReplayActorCritic::weights() const {
  Columns all = ModelAlgorithm::weights();
  for (std::size_t i = 0; i < kCriticParts.size(); ++i)
    all.merge(update_->critic(i).weights(), kCriticParts[i]);
  return all;
}

Columns ReplayActorCritic::save() const {
  Columns state = ModelAlgorithm::save();
  for (std::size_t i = 0; i < kCriticParts.size(); ++i)
    state.merge(update_->critic(i).save(), kCriticParts[i]);
  state.set(kStepsTakenPart, Column::of(std::array{gradient_steps_}));
  state.set(kExplorationPart, Column::of(std::array{exploration_}));
  return state;
}

void ReplayActorCritic::load(const Columns& state) {
  ModelAlgorithm::load(state);
  for (std::size_t i = 0; i < kCriticParts.size(); ++i)
    update_->critic(i).load(state.under(kCriticParts[i]));
  gradient_steps_ = state.get<std::int64_t>(kStepsTakenPart, {1}).front();
  exploration_ = state.get<float>(kExplorationPart, {1}).front();
}

void ReplayActorCritic::start_from(const Columns& state) {
  ModelAlgorithm::start_from(state);
  if (!has_same_critic_norm(state)) {
    throw InputError("the saved critics have another model.layer_norm; state the run's value");
  }
  for (std::size_t i = 0; i < kCriticParts.size(); ++i) {
    const Columns saved = state.under(kCriticParts[i]);
    Columns chosen;
    for (const auto& [name, column] : update_->critic(i).weights())
      chosen.set(name, saved.at(name));
    update_->critic(i).load(chosen);
  }
  exploration_ = 0;
}

std::vector<std::string> ActorCriticConfig::unused_keys() {
  return {"train.entropy", "train.normalize_rewards", "model.critic", "model.log_std"};
}

TaskDefaults ActorCriticConfig::image_defaults() {
  // A million screens would not fit in memory.
  return {TaskKind::images, {"train.replay_rows = 100_000"}};
}

void ActorCriticConfig::set_defaults(JobSettings& job) const {
  job.model.hidden = {256, 256};
  job.model.activation = Activation::relu;
  job.rollout.envs = 4;
  job.rollout.steps = 16;
  job.rollout.lanes = 1;
  job.train.lr = Schedule::constant(3e-4);
  job.train.max_gradient_norm = 0;
  job.train.adam_epsilon = kPyTorchAdamEpsilon;
}

void ActorCriticConfig::describe(SettingKeys& keys) {
  describe_replay(keys, replay_);
  keys.add("tau", real_field(tau_, 1e-6, 1), OnResume::free,
           "The share of the way that the target networks move in each of their updates.");
}

NamedSchedules ActorCriticConfig::schedules() {
  return {{"train.priority_correction", &replay_.priority_correction}};
}

void ActorCriticConfig::check(const JobSettings& job, const KeyChecker& check) const {
  check_replay(job, replay_, check);
  const auto is_script = [](const ModelSettings& model) { return !model.file.empty(); };
  if (!any_model(job, is_script)) return;
  check.refuse({"algorithm"}, capitalized_name(job) +
                                  " takes no TorchScript model; remove model.file, or "
                                  R"(use algorithm "ppo")");
}

void ActorCriticConfig::check_seat(const JobSettings& job, const Seat& seat,
                                   const KeyChecker& check) const {
  const std::string name = capitalized_name(job);
  const FlatSpace& action = seat.action;
  if (action.kind != FlatSpace::Kind::box) {
    check.refuse(
        {"algorithm"},
        fmt::format(R"({} needs a box of continuous actions, and these are {}; use "{}")", name,
                    action.describe(), action.kind == FlatSpace::Kind::discrete ? "dqn" : "ppo"));
  }
  for (std::size_t i = 0; i < action.low.size(); ++i) {
    if (std::isfinite(action.low[i]) && std::isfinite(action.high[i])) continue;
    check.refuse({"algorithm"},
                 fmt::format("{} keeps actions between their bounds, and element {} goes from {} "
                             R"(to {}; give the environment finite bounds, or use "ppo")",
                             name, i, action.low[i], action.high[i]));
  }
  check_replay_fits(replay_, seat, check);
}

}  // namespace rollq
