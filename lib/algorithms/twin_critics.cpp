#include "lib/algorithms/twin_critics.h"

#include <cmath>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/core/random.h"

namespace rollq {
namespace {

/// To a trainer, a critic is a model of the value of one choice.
ModelSpec critic_model(const ModelSpec& actor) {
  return {.inputs = actor.inputs + actor.outputs,
          .hidden = actor.hidden,
          .outputs = 1,
          .activation = actor.activation,
          .readout = Readout::action_values};
}

}  // namespace

double TwinCritics::saved_floats(const ModelSpec& actor) {
  // Of each critic: the weights, their targets and Adam's two moments.
  constexpr double kCopies = 2 * 4;
  double floats = 0;
  for (const auto& [name, shape] : weight_layout(critic_model(actor))) {
    floats += std::accumulate(shape.begin(), shape.end(), kCopies, std::multiplies());
  }
  return floats;
}

TwinCritics::TwinCritics(const ModelSpec& actor, std::size_t count, std::uint64_t seed,
                         const BackendChoice& backend)
    : inputs_(actor.inputs),
      size_(actor.outputs),
      rows_(count),
      combined_(count),
      by_action_(count * size_) {
  const ModelSpec model = critic_model(actor);
  for (std::size_t i = 0; i < critics_.size(); ++i) {
    critics_[i] = {.prefix = std::to_string(i) + ".",
                   .trainer = make_trainer(model, backend),
                   .numbers = std::vector<float>(count),
                   .input_grads = std::vector<float>(count * model.inputs)};
    critics_[i].trainer->load(initial_weights(model, derive_key(seed, Purpose::weights, i, 1)));
  }
  std::iota(rows_.begin(), rows_.end(), 0U);
  const std::int64_t rows = std::ssize(rows_);
  pairs_ = batch_.add<float>(staged::kObservation, {rows, model.inputs});
  batch_.add<std::int32_t>(staged::kAction, {rows});
  targets_ = batch_.add<float>(staged::kValueTarget, {rows});
  weights_ = batch_.add<float>(staged::kWeight, {rows});
}

void TwinCritics::stage(const Transitions& drawn, std::size_t first,
                        std::span<const float> actions) {
  const auto observations = drawn.staged.get<float>(staged::kObservation).subspan(first * inputs_);
  auto next = pairs_.begin();
  for (const std::size_t row : rows_) {
    next = std::ranges::copy(observations.subspan(row * inputs_, inputs_), next).out;
    next = std::ranges::copy(actions.subspan(row * size_, size_), next).out;
  }
  for (Critic& critic : critics_) critic.trainer->stage(batch_);
}

std::span<const float> TwinCritics::target_values(const Transitions& drawn,
                                                  std::span<const float> actions) {
  stage(drawn, drawn.size(), actions);
  for (Critic& critic : critics_) critic.trainer->score(WeightSet::target, 0, critic.numbers);
  for (const std::size_t row : rows_) {
    combined_[row] = std::min(critics_[0].numbers[row], critics_[1].numbers[row]);
  }
  return combined_;
}

std::span<const float> TwinCritics::learn(const Transitions& drawn, std::span<const float> targets,
                                          const AdamStep& step) {
  std::ranges::copy(targets, targets_.begin());
  std::ranges::copy(drawn.weights, weights_.begin());
  stage(drawn, 0, drawn.staged.get<float>(staged::kAction));
  constexpr TemporalDifferenceLoss kLoss{.huber = TemporalDifferenceLoss::kSquared};
  for (Critic& critic : critics_) {
    critic.trainer->apply(critic.trainer->gradient(kLoss, rows_, critic.numbers), step);
  }
  for (const std::size_t row : rows_) {
    combined_[row] = (std::abs(critics_[0].numbers[row]) + std::abs(critics_[1].numbers[row])) / 2;
  }
  return combined_;
}

TwinCritics::Grads TwinCritics::differentiate(const Transitions& drawn,
                                              std::span<const float> actions) {
  stage(drawn, 0, actions);
  for (Critic& critic : critics_) {
    critic.trainer->differentiate_inputs(critic.numbers, critic.input_grads);
  }
  for (const std::size_t row : rows_) {
    const Critic& lower = critics_[critics_[1].numbers[row] < critics_[0].numbers[row] ? 1 : 0];
    combined_[row] = lower.numbers[row];
    std::copy_n(&lower.input_grads[row * (inputs_ + size_) + inputs_], size_,
                &by_action_[row * size_]);
  }
  return {combined_, by_action_};
}

void TwinCritics::update_targets(float rate) {
  for (Critic& critic : critics_) critic.trainer->update_target(rate);
}

LossStatistics TwinCritics::take_statistics() {
  LossStatistics mean;
  for (Critic& critic : critics_) {
    const LossStatistics own = critic.trainer->take_statistics();
    mean.value_loss += own.value_loss / 2;
    mean.action_value += own.action_value / 2;
    mean.gradient_norm += own.gradient_norm / 2;
  }
  return mean;
}

Columns TwinCritics::weights() const {
  Columns all;
  for (const Critic& critic : critics_) all.merge(critic.trainer->weights(), critic.prefix);
  return all;
}

Columns TwinCritics::save() const {
  Columns state;
  for (const Critic& critic : critics_) state.merge(critic.trainer->save(), critic.prefix);
  return state;
}

void TwinCritics::load(const Columns& state) {
  for (Critic& critic : critics_) critic.trainer->load(state.under(critic.prefix));
}

void TwinCritics::start_from(const Columns& state) {
  Columns chosen;
  for (const auto& [name, column] : weights()) chosen.set(name, state.at(name));
  load(chosen);
}

}  // namespace rollq
