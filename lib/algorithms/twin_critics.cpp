#include "lib/algorithms/twin_critics.h"

#include <cmath>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/job/encoders.h"

namespace rollq {
namespace {

/// A row of floats: all of the observation, which has encoders like the actor's, and the action.
InputSpec critic_input_of(const InputSpec& seen, int actions) {
  std::vector<MemberSpec> members = seen.members;
  for (MemberSpec& member : members) member.critic_only = false;
  if (!seen.convolutions.empty()) {
    members = {{.shape = seen.frame, .convolutions = seen.convolutions, .hidden = {kEncoderWidth}}};
  }
  if (std::ranges::all_of(members, &MemberSpec::is_plain)) return {.size = seen.size + actions};
  return {.size = seen.size + actions,
          .frames = seen.frames,
          .standardize_frames = seen.standardize_frames,
          .members = members,
          .appended = actions};
}

}  // namespace

ModelSpec critic_model(const ModelSpec& actor) {
  return {.inputs = {critic_input_of(actor.input(), actor.outputs())},
          .hidden = actor.hidden_of("critic"),
          .heads = {{Head::action_values, 1}},
          .activation = actor.activation,
          .layer_norm = actor.has_layer_norm("critic") ? LayerNorm::all : LayerNorm::none};
}

TwinCritics::TwinCritics(const ModelSpec& actor, std::size_t count, const BackendChoice& backend)
    : inputs_(actor.input().size),
      size_(actor.outputs()),
      threads_(critic_model(actor), backend),
      rows_(count),
      combined_(count),
      by_action_(count * size_) {
  const ModelSpec model = critic_model(actor);
  for (Critic& critic : critics_) {
    critic = {.trainer = make_trainer(model, threads_.choice()),
              .numbers = std::vector<float>(count),
              .input_grads = std::vector<float>(count * model.input().size)};
  }
  std::iota(rows_.begin(), rows_.end(), 0U);
  const std::int64_t rows = std::ssize(rows_);
  pairs_ = batch_.add<float>(staged::kObservation, {rows, model.input().size});
  batch_.add<std::int32_t>(staged::kAction, {rows});
  targets_ = batch_.add<float>(staged::kValueTarget, {rows});
  weights_ = batch_.add<float>(staged::kWeight, {rows});
}

void TwinCritics::stage(const Transitions& drawn, std::size_t first,
                        std::span<const float> actions) {
  const Column& observations = drawn.staged.at(staged::kObservation);
  for (const std::size_t row : rows_) {
    float* const pair = &pairs_[row * (inputs_ + size_)];
    const std::size_t start = (first + row) * inputs_;
    if (observations.dtype() == DType::u8) {
      scale_bytes(observations.bytes().subspan(start, inputs_), pair);
    } else {
      std::ranges::copy(observations.as<float>().subspan(start, inputs_), pair);
    }
    std::ranges::copy(actions.subspan(row * size_, size_), pair + inputs_);
  }
  for (Critic& critic : critics_) critic.trainer->stage(batch_);
}

std::span<const float> TwinCritics::target_values(const Transitions& drawn,
                                                  std::span<const float> actions) {
  stage(drawn, drawn.size(), actions);
  threads_.run([this](std::size_t which) {
    Critic& critic = critics_.at(which);
    critic.trainer->forward({.scores = critic.numbers, .weights = WeightSet::target});
  });
  for (const std::size_t row : rows_) {
    combined_[row] = std::min(critics_[0].numbers[row], critics_[1].numbers[row]);
  }
  return combined_;
}

void TwinCritics::learn(const GradientStep& step, std::span<const float> targets) {
  std::ranges::copy(targets, targets_.begin());
  std::ranges::copy(step.drawn.weights, weights_.begin());
  stage(step.drawn, 0, step.drawn.staged.get<float>(staged::kAction));
  threads_.run([&](std::size_t which) {
    Critic& critic = critics_.at(which);
    const TemporalDifferenceLoss loss{
        .huber = TemporalDifferenceLoss::kSquared,
        .errors = std::span(critic.numbers).first(step.errors.size())};
    critic.trainer->apply(critic.trainer->gradient(loss, rows_), step.adam.of_critic());
  });
  for (std::size_t row = 0; row < step.errors.size(); ++row) {
    step.errors[row] =
        (std::abs(critics_[0].numbers[row]) + std::abs(critics_[1].numbers[row])) / 2;
  }
}

TwinCritics::Grads TwinCritics::differentiate(const Transitions& drawn,
                                              std::span<const float> actions, Climbed climbed) {
  stage(drawn, 0, actions);
  const bool takes_lower = climbed == Climbed::lower;
  threads_.run([&](std::size_t which) {
    Critic& critic = critics_.at(which);
    if (which == 0 || takes_lower)
      critic.trainer->input_gradient(critic.numbers, critic.input_grads);
  });
  for (const std::size_t row : rows_) {
    const bool is_second = takes_lower && critics_[1].numbers[row] < critics_[0].numbers[row];
    const Critic& chosen = critics_[is_second ? 1 : 0];
    combined_[row] = chosen.numbers[row];
    std::copy_n(&chosen.input_grads[row * (inputs_ + size_) + inputs_], size_,
                &by_action_[row * size_]);
  }
  return {combined_, by_action_};
}

void TwinCritics::update_targets(float rate) {
  threads_.run([&](std::size_t which) { critics_.at(which).trainer->update_target(rate); });
}

Metrics TwinCritics::take_metrics() {
  Metrics means;
  for (Critic& critic : critics_) {
    const TrainerMetrics own = critic.trainer->take_metrics();
    means["value_loss"] += own.value_loss / 2;
    means["action_value"] += own.action_value / 2;
    means["critic_gradient_norm"] += own.gradient_norm / 2;
  }
  return means;
}

}  // namespace rollq
