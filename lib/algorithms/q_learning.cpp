#include "lib/algorithms/q_learning.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <utility>

#include "lib/backends/backend.h"
#include "lib/batch/minibatches.h"
#include "lib/batch/replay.h"
#include "lib/batch/transition_store.h"
#include "lib/job/job_scripts.h"

namespace rollq {
namespace {

constexpr std::string_view kGradientStepsPart = "gradient_steps";

/// A log is a replay that never changes, so each update is one pass over a batch drawn from it.
class OfflineQLearning final : public QLearning {
 public:
  OfflineQLearning(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                   const QLearningSettings& own)
      : QLearning(settings, seat, backend, own), replay_(own.replay), seat_(seat) {}

  Metrics update(const Columns& rows, std::int64_t steps) override {
    add_to_filter(rows);
    const ObservationFilter current = filter();
    TransitionStore store(settings().train, replay_.n_step, seat_);
    std::vector<std::int64_t> decisions = store.add_whole(rows);
    for (const auto minibatch :
         minibatches_of(decisions, replay_.minibatch, settings().seed, updates())) {
      store.gather(minibatch, current, transitions_);
      learn(transitions_, steps);
    }
    return finish_update(steps);
  }

 private:
  ReplaySettings replay_;
  Seat seat_;
  Transitions transitions_;
};

}  // namespace

QLearning::QLearning(const JobSettings& settings, const Seat& seat, const BackendChoice& backend,
                     const QLearningSettings& own)
    : ModelAlgorithm(settings, seat, /*other_floats=*/0.0),
      target_every_(own.target_every),
      is_conservative_(own.conservative > 0) {
  const TemporalDifferenceLoss loss{
      .huber = own.huber > 0 ? static_cast<float>(own.huber) : TemporalDifferenceLoss::kSquared,
      .conservative = static_cast<float>(own.conservative)};
  const QParts parts{model(), loss, own.double_q ? WeightSet::current : WeightSet::target, backend};
  // The minibatches of a log differ in size.
  if (!is_offline(settings) && settings.train.loss.empty() && steps_in_tensors(backend, model())) {
    update_ = torch_function<DqnUpdateMaker>(kDqnInTensorsSymbol)(
        parts, replay_form(own.replay, seat, backend.is_like_a_gpu()));
  } else {
    update_ = q_on_trainer(parts, loss_script(settings, seat));
  }
  attach(update_->network());
}

void QLearning::learn(const Transitions& transitions, std::int64_t steps, std::span<float> errors) {
  update_->step(transitions, adam_step(steps), errors);
  if (++gradient_steps_ % target_every_ == 0) update_->copy_to_target();
  has_learnt_ = true;
}

Metrics QLearning::finish_update(std::int64_t steps) {
  count_update();
  const AdamStep step = adam_step(steps);
  Metrics metrics{{"gradient_steps", static_cast<double>(gradient_steps_)}, {"lr", step.lr}};
  if (!std::exchange(has_learnt_, false)) return metrics;
  const TrainerMetrics statistics = update_->take_metrics();
  require_finite(first_non_finite(statistics), step);
  metrics.insert({{"value_loss", statistics.value_loss},
                  {"action_value", statistics.action_value},
                  {"td_error", statistics.error_size},
                  {"gradient_norm", statistics.gradient_norm}});
  if (is_conservative_) metrics["conservative_gap"] = statistics.conservative_gap;
  add_user_loss(metrics, statistics.user_loss);
  return metrics;
}

Columns QLearning::save() const {
  Columns state = ModelAlgorithm::save();
  state.set(kGradientStepsPart, Column::of(std::array{gradient_steps_}));
  return state;
}

void QLearning::load(const Columns& state) {
  ModelAlgorithm::load(state);
  gradient_steps_ = state.get<std::int64_t>(kGradientStepsPart, {1}).front();
}

std::vector<std::string> QLearningConfig::unused_keys() {
  return {"train.entropy",       "train.normalize_rewards", "train.critic_lr", "model.critic",
          "model.critic_hidden", "model.critic_input",      "model.log_std"};
}

void QLearningConfig::set_defaults(JobSettings& job) const {
  job.model.activation = Activation::relu;
  job.train.max_gradient_norm = 10;
  job.train.adam_epsilon = kPyTorchAdamEpsilon;
}

void QLearningConfig::describe_q_learning(SettingKeys& keys) {
  keys.add("double", boolean_field(q_.double_q), OnResume::free,
           "The network in training chooses the next action, and the target network values it.");
  keys.add("dueling", boolean_field(q_.dueling), OnResume::fixed,
           "The network gives a state's value and each action's advantage apart.");
  keys.add("target_every", whole_field(q_.target_every, 1, 1'000'000'000), OnResume::free,
           "Gradient steps between two copies to the target network.");
  keys.add("huber", real_field(q_.huber, 0, 1e30), OnResume::free,
           "The loss is squared up to an error of this size, then linear; 0 for always squared.");
}

void QLearningConfig::derive(const JobSettings& job, const SettingKeys& keys) {
  // A longer target would take in the logging policy's later actions.
  if (is_offline(job) && !keys.stated("train.n_step")) q_.replay.n_step = 1;
}

void QLearningConfig::check_seat(const JobSettings& job, const Seat& seat,
                                 const KeyChecker& check) const {
  if (seat.action.kind == FlatSpace::Kind::discrete) return;
  const auto is_bound = [](float limit) { return std::isfinite(limit); };
  const bool suits_sac = std::ranges::all_of(seat.action.low, is_bound) &&
                         std::ranges::all_of(seat.action.high, is_bound) && job.model.file.empty();
  const char* online = suits_sac && seat.action.kind == FlatSpace::Kind::box ? "sac" : "ppo";
  const bool suits_iql = seat.action.kind == FlatSpace::Kind::box && !seat.observation.is_image() &&
                         job.model.convolutions.empty() && job.model.file.empty();
  const char* offline = suits_iql ? "iql" : "bc";
  check.refuse({"algorithm"},
               fmt::format(R"(Q-learning needs one discrete action, and this one is {}; use "{}")",
                           seat.action.describe(), is_offline(job) ? offline : online));
}

ModelSpec QLearningConfig::model(const JobSettings& job, const Seat& seat) const {
  ModelSpec spec = AlgorithmConfig::model(job, seat);
  spec.head() = q_.dueling ? Head::dueling : Head::action_values;
  return spec;
}

std::unique_ptr<Algorithm> QLearningConfig::make(const JobSettings& job, const Seat& seat,
                                                 const BackendChoice& backend) const {
  return std::make_unique<OfflineQLearning>(job, seat, backend, q_);
}

}  // namespace rollq
