#include "lib/algorithms/model_algorithm.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/batch/observations.h"
#include "lib/batch/replay.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "lib/model/finite.h"

namespace rollq {
namespace {

// The parts of a saved state.
constexpr std::string_view kTrainerPart = "trainer.";
constexpr std::string_view kFilterPart = "filter.";
constexpr std::string_view kActivationPart = "activation";
constexpr std::string_view kActorPart = "actor";
constexpr std::string_view kUpdatesPart = "updates";
/// It is there if the critics have layer normalisation, of which their weights show nothing.
constexpr std::string_view kCriticNormPart = "critic_layer_norm";

/// For example "4 inputs, tanh layers [64, 64] and 2 discrete actions".
std::string saved_actor(const Columns& state) {
  if (const Column* text = state.find(kActorPart)) return printable(text_of(text->bytes()));
  // A state without that part is of a plain MLP.
  const Columns weights = state.under(kTrainerPart);
  const std::size_t inputs = weights.at("actor.0.weight").row_size();
  std::vector<std::size_t> widths;
  while (const Column* layer = weights.find(fmt::format("actor.{}.weight", widths.size()))) {
    widths.push_back(layer->rows());
  }
  return fmt::format("{} inputs, {:.20} layers [{}] and {} {} actions", inputs,
                     text_of(state.get<std::uint8_t>(kActivationPart)),
                     fmt::join(widths.begin(), widths.end() - 1, ", "), widths.back(),
                     weights.find("actor.log_std") == nullptr ? "discrete" : "continuous");
}

bool same_layout(const Columns& a, const Columns& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.shape() == y.second.shape();
  });
}

void require_storable(const ModelSpec& model, const RolloutSettings& rollout, double other_floats) {
  const int actor_copies = acting_copies(rollout) + (model.distribution().has_target ? 1 : 0);
  double bytes = other_floats * sizeof(float);
  for (const auto& [name, shape] : weight_layout(model)) {
    const double copies = kTrainedCopies + (name.starts_with("actor.") ? actor_copies : 0);
    bytes += std::accumulate(shape.begin(), shape.end(), copies * sizeof(float), std::multiplies());
  }
  if (bytes <= kLargestCheckpoint) return;
  throw InputError(fmt::format(
      "a checkpoint of a model with {} would take {:.0f} MB and the limit is {:.0f} MB; make the "
      "model smaller or lower rollout.lag",
      describe_actor(model), bytes / 1e6, kLargestCheckpoint / 1e6));
}

}  // namespace

ModelAlgorithm::ModelAlgorithm(JobSettings settings, const Seat& seat, const BackendChoice& backend)
    : ModelAlgorithm(std::move(settings), seat, /*other_floats=*/0.0) {
  trainer_ = make_trainer(model_, backend, loss_script(settings_, seat));
  attach(*trainer_);
}

ModelAlgorithm::ModelAlgorithm(JobSettings settings, const Seat& seat, double other_floats)
    : settings_(std::move(settings)),
      model_(settings_.algorithm->model(settings_, seat)),
      observations_(model_.input().bytes ? 0 : model_.input().size) {
  model_.script = model_script(settings_, seat);
  require_storable(model_, settings_.rollout, other_floats);
  first_weights_ =
      starting_weights(model_, static_cast<std::uint64_t>(settings_.seed),
                       static_cast<float>(settings_.model.log_std), settings_.model.initialization);
  if (!model_.script.is_python()) return;
  // Only now is it known what a module is.
  require_storable(model_, settings_.rollout, other_floats);
  if (model_.memory != Memory::none &&
      (is_offline(settings_) || !model_.distribution().has_log_probs)) {
    throw InputError(model_.script.name +
                     ": this job learns from single transitions, so it cannot train a recurrent "
                     R"(module; take the state out of forward, or use algorithm "ppo")");
  }
}

void ModelAlgorithm::attach(Checkpointable& actor) {
  actor_ = &actor;
  actor.load(std::exchange(first_weights_, {}));
}

void ModelAlgorithm::add_to_filter(std::span<const float> inputs) {
  if (settings_.model.observation_filter == FilterKind::mean_std) observations_.add(inputs);
}

void ModelAlgorithm::add_to_filter(const Columns& rows) {
  if (settings_.model.observation_filter == FilterKind::none) return;
  const Columns stacked = staged_observations(model_, rows, segments_of(rows));
  add_to_filter(stacked.get<float>(staged::kObservation)
                    .first(rows.at(row::kAction).rows() * model_.input().size));
}

void ModelAlgorithm::prefill(const Columns& rows) {
  add_to_filter(rows);
  replay()->prefill(rows);
}

void ModelAlgorithm::merge_into_filter(const Columns& moments) {
  if (settings_.model.observation_filter == FilterKind::none) return;
  Moments seen(observations_.width());
  seen.load(moments);
  observations_.add(seen);
}

AdamStep ModelAlgorithm::adam_step(std::int64_t steps) const {
  const TrainSettings& train = settings_.train;
  AdamStep step{.lr = static_cast<float>(train.lr.at(steps)),
                .max_gradient_norm = static_cast<float>(train.max_gradient_norm),
                .epsilon = static_cast<float>(train.adam_epsilon),
                .weight_decay = static_cast<float>(train.weight_decay)};
  if (train.critic_lr) step.critic_lr = static_cast<float>(train.critic_lr->at(steps));
  return step;
}

std::string ModelAlgorithm::first_non_finite(const LossStatistics& statistics) const {
  if (!std::isfinite(statistics.value_loss)) return "the value loss";
  if (!std::isfinite(statistics.policy_loss)) return "the policy loss";
  if (!std::isfinite(statistics.entropy)) return "the entropy";
  if (!std::isfinite(statistics.gradient_norm)) return "the gradient";
  for (const auto& [name, column] : weights()) {
    if (!all_finite(column.as<float>())) return name;
  }
  return {};
}

void ModelAlgorithm::require_finite(std::string_view what, const AdamStep& step) const {
  if (what.empty()) return;
  // A resume can change neither of these, and not every job takes them.
  std::string others;
  if (settings_.algorithm->needs().rewards) {
    others +=
        fmt::format(". If rewards are large, start anew with a lower train.reward_scale (now {})",
                    settings_.train.reward_scale);
  }
  if (!model_.input().bytes && settings_.model.observation_filter == FilterKind::none) {
    others +=
        R"(. If observations are large, start anew with model.observation_filter = "mean_std")";
  }
  throw Error(fmt::format("{} became NaN or infinite in update {}. Lower train.lr (now {}){}", what,
                          updates_, step.lr, others));
}

void ModelAlgorithm::add_user_loss(Metrics& metrics, const Metrics& returned) {
  for (const auto& [name, mean] : returned) metrics[name == "loss" ? name : "loss_" + name] = mean;
}

ObservationFilter ModelAlgorithm::filter() const {
  ObservationFilter filter;
  if (observations_.count() == 0) return filter;
  for (std::size_t i = 0; i < observations_.width(); ++i) {
    filter.mean.push_back(static_cast<float>(observations_.mean(i)));
    filter.scale.push_back(static_cast<float>(observations_.inverse_deviation(i)));
  }
  filter.skip_pixels(model_.input());
  return filter;
}

Policy ModelAlgorithm::policy() const {
  Policy policy{.version = updates_, .model = acting_model(model_), .filter = filter()};
  const Columns all = weights();
  for (const WeightLayout& weight : weight_layout(policy.model)) {
    policy.weights.set(weight.name, all.at(weight.name));
  }
  return policy;
}

Columns ModelAlgorithm::save() const {
  Columns state;
  state.set(kUpdatesPart, Column::of(std::array{updates_}));
  state.set(kActivationPart, Column::of(bytes_of(name_of(model_.activation))));
  state.set(kActorPart, Column::of(bytes_of(describe_actor(model_))));
  if (model_.has_layer_norm("critic")) state.add<std::uint8_t>(kCriticNormPart, {1});
  state.merge(actor_->save(), kTrainerPart);
  state.merge(observations_.save(), kFilterPart);
  return state;
}

void ModelAlgorithm::load(const Columns& state) {
  require_same_actor(state);
  if (state.under(kTrainerPart).under("critic.").empty() != weights().under("critic.").empty()) {
    throw FormatError("the saved state is another algorithm's; start from it with model.init_from");
  }
  const std::int64_t updates = state.get<std::int64_t>(kUpdatesPart, {1}).front();
  if (updates < 0) throw FormatError(fmt::format("the saved state counts {} updates", updates));
  actor_->load(state.under(kTrainerPart));
  observations_.load(state.under(kFilterPart));
  updates_ = updates;
}

void ModelAlgorithm::start_from(const Columns& state) {
  require_same_actor(state);
  Moments observations(observations_.width());
  observations.load(state.under(kFilterPart));
  if (observations.count() == 0 && settings_.model.observation_filter != FilterKind::none) {
    throw InputError(
        "the saved model learnt without an observation filter, and one would change all that it "
        "sees; set model.observation_filter = \"none\"");
  }
  // A critic that the other job lacks, or has in another form, keeps its first weights.
  const Columns saved = state.under(kTrainerPart);
  Columns chosen = weights();
  if (!same_layout(saved.under("actor."), chosen.under("actor."))) {
    throw InputError(fmt::format(
        "the parameters that learn in model.{} have other names or shapes than the "
        "saved model's; use the file that it was trained with, or remove model.init_from",
        model_.script.is_python() ? "module" : "file"));
  }
  const bool has_critic =
      has_same_critic_norm(state) && same_layout(saved.under("critic."), chosen.under("critic."));
  for (const WeightLayout& weight : weight_layout(model_)) {
    if (has_critic || !weight.name.starts_with("critic.")) {
      chosen.set(weight.name, saved.at(weight.name));
    }
  }
  actor_->load(chosen);
  observations_ = std::move(observations);
}

bool ModelAlgorithm::has_same_critic_norm(const Columns& state) const {
  return (state.find(kCriticNormPart) != nullptr) == model_.has_layer_norm("critic");
}

void ModelAlgorithm::require_same_actor(const Columns& state) const {
  const std::string saved = saved_actor(state);
  const std::string own = describe_actor(model_);
  if (saved == own) return;
  throw FormatError(
      fmt::format("the saved model has {}, but this job's has {}; make [model], "
                  "the environment's spaces and the kind of algorithm the same in both",
                  saved, own));
}

}  // namespace rollq
