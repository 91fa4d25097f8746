#include "learner/algorithms/on_policy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <numeric>

#include "learner/algorithms/importance.h"
#include "lib/backend/backend.h"
#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/job/job_scripts.h"
#include "lib/model/finite.h"
#include "lib/rollout/observations.h"
#include "lib/rollout/rows.h"
#include "lib/rollout/seat_model.h"

namespace rollq {
namespace {

// The parts of a saved state.
constexpr std::string_view kTrainerPart = "trainer.";
constexpr std::string_view kFilterPart = "filter.";
constexpr std::string_view kRewardPart = "rewards.";
constexpr std::string_view kActivationPart = "activation";
constexpr std::string_view kActorPart = "actor";
constexpr std::string_view kUpdatesPart = "updates";

/// A checkpoint is one FlatBuffer, and those end at 2 GiB.
constexpr double kLargestStateBytes = 1500e6;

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

void require_storable(const ModelSpec& model, int lag) {
  // Each weight with Adam's two moments, and the actor as published and for each batch under way.
  double bytes = 0;
  for (const auto& [name, shape] : weight_layout(model)) {
    const double copies = name.starts_with("actor.") ? 3 + lag + 2 : 3;
    bytes += std::accumulate(shape.begin(), shape.end(), copies * sizeof(float), std::multiplies());
  }
  if (bytes <= kLargestStateBytes) return;
  throw InputError(fmt::format(
      "a checkpoint of a model with {} would take {:.0f} MB and the limit is {:.0f} MB; make the "
      "model smaller or lower rollout.lag",
      describe_actor(model), bytes / 1e6, kLargestStateBytes / 1e6));
}

Column as_floats(const Column& flags) {
  return Column::of(std::vector<float>(flags.bytes().begin(), flags.bytes().end()));
}

/// What is not finite, or empty if all is.
std::string first_non_finite(const LossStatistics& statistics, const Columns& weights) {
  if (!std::isfinite(statistics.value_loss)) return "the value loss";
  if (!std::isfinite(statistics.policy_loss)) return "the policy loss";
  if (!std::isfinite(statistics.entropy)) return "the entropy";
  if (!std::isfinite(statistics.gradient_norm)) return "the gradient";
  for (const auto& [name, column] : weights) {
    if (!all_finite(column.as<float>())) return name;
  }
  return {};
}

}  // namespace

OnPolicyAlgorithm::OnPolicyAlgorithm(const JobSettings& settings, const Seat& seat,
                                     const BackendChoice& backend, bool critic)
    : settings_(settings),
      model_(model_for(seat, settings.model, critic)),
      observations_(model_.bytes ? 0 : model_.inputs),
      reward_scaler_(settings.train) {
  model_.script = script_at(settings, settings.model.file);
  require_storable(model_, settings.rollout.lag);
  const Columns weights = starting_weights(model_, static_cast<std::uint64_t>(settings.seed),
                                           static_cast<float>(settings.model.log_std));
  const Script loss = script_at(settings, settings.train.loss);
  postprocessor_ = make_postprocessor(loss);
  trainer_ = make_trainer(model_, backend, loss);
  trainer_->load(weights);
}

std::vector<float> OnPolicyAlgorithm::stage_decisions(const Columns& rows,
                                                      std::span<const RowSegment> segments) {
  const std::size_t count = rows.at(row::kAction).rows();
  Columns decisions = staged_observations(model_, rows, segments);
  // The filter moves first, so that a policy is published with the filter that it trained under.
  const bool filtering = settings_.model.observation_filter == FilterKind::mean_std;
  if (!model_.bytes) {
    Column observations = decisions.at(staged::kObservation);
    const std::span<float> numbers = observations.as<float>();
    if (filtering) observations_.add(numbers.first(count * model_.inputs));
    filter().apply(numbers, numbers);
  }
  decisions.set(staged::kAction, rows.at(row::kAction));
  if (const Column* masks = rows.find(row::kMask)) decisions.set(staged::kMask, *masks);
  trainer_->stage(decisions);
  units_ = model_.memory == Memory::none ? count : decisions.at(staged::kSequence).rows();

  const Column& behaviour = rows.at(row::kLogProb);
  const bool stale = settings_.rollout.lag > 0 || filtering;
  Column proximal = stale ? Column(DType::f32, behaviour.shape()) : behaviour;
  std::vector<float> values(model_.critic ? count + rows.at(row::kFinalObservation).rows() : 0);
  trainer_->evaluate({stale ? proximal.as<float>() : std::span<float>(), values});

  const Importance correction = importance(proximal.as<float>(), behaviour.as<float>());
  lag_kl_ = correction.kl;
  Columns terms;
  terms.set(staged::kProximalLogProb, std::move(proximal));
  terms.set(staged::kWeight, Column::of(correction.weights));
  trainer_->stage(terms);
  return values;
}

void OnPolicyAlgorithm::stage_estimates(const Columns& rows, std::span<const RowSegment> segments,
                                        const Estimates& estimates) {
  Columns terms;
  terms.set(staged::kAdvantage, Column::of(estimates.advantages));
  if (model_.critic) terms.set(staged::kValueTarget, Column::of(estimates.value_targets));
  if (!settings_.train.loss.empty()) terms = own_terms(rows, segments, estimates, std::move(terms));
  Column advantages = terms.at(staged::kAdvantage);
  standardize(advantages.as<float>());
  trainer_->stage(terms);
}

Columns OnPolicyAlgorithm::own_terms(const Columns& rows, std::span<const RowSegment> segments,
                                     const Estimates& estimates, Columns terms) {
  const std::size_t count = estimates.rewards.size();
  terms.set("reward", Column::of(estimates.rewards));
  terms.set("log_prob", rows.at(row::kLogProb));
  terms.set("terminated", as_floats(rows.at(row::kTerminated)));
  terms.set("truncated", as_floats(rows.at(row::kTruncated)));
  if (model_.critic) terms.set("value", Column::of(estimates.values.first(count)));
  if (!postprocessor_) return staged_terms(terms);

  Columns fixed;
  fixed.set("observation", rows.at(row::kObservation));
  fixed.set("action", rows.at(row::kAction));
  std::vector<EpisodeRows> episodes;
  std::size_t next_final = count;
  for (const auto& [begin, end, ending] : segments) {
    const bool goes_on = model_.critic && ending != SegmentEnd::terminated;
    episodes.push_back({begin, end, goes_on ? estimates.values[next_final++] : 0});
  }
  const std::uint64_t seed = derive_key(static_cast<std::uint64_t>(settings_.seed),
                                        Purpose::shuffle, static_cast<std::uint64_t>(updates_), 1);
  return staged_terms(postprocess(*postprocessor_, fixed, terms, episodes, seed));
}

std::vector<std::uint32_t> OnPolicyAlgorithm::all_units() const {
  std::vector<std::uint32_t> units(units_);
  std::iota(units.begin(), units.end(), 0U);
  return units;
}

AdamStep OnPolicyAlgorithm::adam_step(std::int64_t steps) const {
  return {.lr = static_cast<float>(settings_.train.lr.at(steps)),
          .max_gradient_norm = static_cast<float>(settings_.train.max_gradient_norm)};
}

Metrics OnPolicyAlgorithm::finish_update(const LossStatistics& statistics, const AdamStep& step) {
  ++updates_;
  const Metrics own = trainer_->take_own_statistics();
  const bool own_is_finite = own.empty() || std::isfinite(own.at("loss"));
  const std::string what = own_is_finite ? first_non_finite(statistics, weights()) : "the loss";
  if (!what.empty() && !own.empty()) {
    throw Error(fmt::format(
        "{} became NaN or infinite in update {}. Look in {} for a division by zero, or a logarithm "
        "or root of zero; or lower train.lr (now {})",
        what, updates_, settings_.train.loss, step.lr));
  }
  if (!what.empty()) {
    throw Error(fmt::format(
        "{} became NaN or infinite in update {}. Lower train.lr (now {}); if rewards or "
        "observations are large, lower train.reward_scale (now {}) or set "
        "model.observation_filter = \"mean_std\"",
        what, updates_, step.lr, settings_.train.reward_scale));
  }
  Metrics metrics{{"policy_loss", statistics.policy_loss},
                  {"entropy", statistics.entropy},
                  {"gradient_norm", statistics.gradient_norm},
                  {"lag_kl", lag_kl_},
                  {"lr", step.lr}};
  for (const auto& [name, mean] : own) metrics[name == "loss" ? name : "loss_" + name] = mean;
  return metrics;
}

ObservationFilter OnPolicyAlgorithm::filter() const {
  ObservationFilter filter;
  if (observations_.count() == 0) return filter;
  for (std::size_t i = 0; i < observations_.width(); ++i) {
    filter.mean.push_back(static_cast<float>(observations_.mean(i)));
    filter.scale.push_back(static_cast<float>(observations_.inverse_deviation(i)));
  }
  return filter;
}

Policy OnPolicyAlgorithm::policy() const {
  Policy policy{.version = updates_, .model = acting_model(model_), .filter = filter()};
  const Columns all = weights();
  for (const WeightLayout& weight : weight_layout(policy.model)) {
    policy.weights.set(weight.name, all.at(weight.name));
  }
  return policy;
}

Columns OnPolicyAlgorithm::save() const {
  Columns state;
  state.set(kUpdatesPart, Column::of(std::array{updates_}));
  state.set(kActivationPart, Column::of(bytes_of(name_of(model_.activation))));
  state.set(kActorPart, Column::of(bytes_of(describe_actor(model_))));
  state.merge(trainer_->save(), kTrainerPart);
  state.merge(observations_.save(), kFilterPart);
  state.merge(reward_scaler_.save(), kRewardPart);
  return state;
}

void OnPolicyAlgorithm::load(const Columns& state) {
  require_same_actor(state);
  if (state.under(kTrainerPart).under("critic.").empty() != weights().under("critic.").empty()) {
    throw FormatError("the saved state is another algorithm's; start from it with model.init_from");
  }
  const std::int64_t updates = state.get<std::int64_t>(kUpdatesPart, {1}).front();
  if (updates < 0) throw FormatError(fmt::format("the saved state counts {} updates", updates));
  trainer_->load(state.under(kTrainerPart));
  observations_.load(state.under(kFilterPart));
  reward_scaler_.load(state.under(kRewardPart));
  updates_ = updates;
}

void OnPolicyAlgorithm::start_from(const Columns& state) {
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
  const bool has_critic = same_layout(saved.under("critic."), chosen.under("critic."));
  for (const WeightLayout& weight : weight_layout(model_)) {
    if (has_critic || !weight.name.starts_with("critic.")) {
      chosen.set(weight.name, saved.at(weight.name));
    }
  }
  trainer_->load(chosen);
  observations_ = std::move(observations);
}

void OnPolicyAlgorithm::require_same_actor(const Columns& state) const {
  const std::string saved = saved_actor(state);
  const std::string own = describe_actor(model_);
  if (saved == own) return;
  throw FormatError(
      fmt::format("the saved model has {}, but this job's has {}; make [model] "
                  "and the environment's spaces the same in both",
                  saved, own));
}

}  // namespace rollq
