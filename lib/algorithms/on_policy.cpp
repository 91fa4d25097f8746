#include "lib/algorithms/on_policy.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "lib/backends/backend.h"
#include "lib/batch/observations.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/job/job_scripts.h"

namespace rollq {
namespace {

constexpr std::string_view kRewardPart = "rewards.";

Column as_floats(const Column& flags) {
  return Column::of(std::vector<float>(flags.bytes().begin(), flags.bytes().end()));
}

/// The terms for a user's code that need no prediction.
Columns outcome_terms(const Columns& rows, std::span<const float> rewards) {
  Columns terms;
  terms.set("reward", Column::of(rewards));
  terms.set("log_prob", rows.at(row::kLogProb));
  terms.set("terminated", as_floats(rows.at(row::kTerminated)));
  terms.set("truncated", as_floats(rows.at(row::kTruncated)));
  return terms;
}

}  // namespace

OnPolicyAlgorithm::OnPolicyAlgorithm(const JobSettings& settings, const Seat& seat,
                                     const BackendChoice& backend)
    : ModelAlgorithm(settings, seat, backend),
      postprocessor_(make_postprocessor(loss_script(settings, seat), &trainer())),
      reward_scaler_(settings.train) {}

std::function<void(const Columns& rows)> OnPolicyAlgorithm::prefetch() {
  auto upload = trainer().prefetch();
  // A filter changes observations in their update, after any upload would have read them.
  const bool filtering = settings().model.observation_filter != FilterKind::none;
  if (!upload || filtering || !filter().mean.empty()) return {};
  early_ = std::make_shared<Prefetcher>(model(), std::move(upload));
  return [early = early_](const Columns& rows) { early->add(rows); };
}

void OnPolicyAlgorithm::stage_batch(const Columns& rows, const AdvantageRule& rule) {
  rule_ = rule;
  segments_ = segments_of(rows);
  rewards_ = reward_scaler_.scale(rows, segments_);
  behaviour_log_probs_ = rows.at(row::kLogProb);
  stage_decisions(rows, segments_);

  const RolloutSettings& rollout = settings().rollout;
  const bool stale = rollout.lag > 0 || !rollout.sends_exact_policies() ||
                     settings().model.observation_filter == FilterKind::mean_std;
  const AdvantageTargets targets{rule, segments_, rewards_, rows.get<float>(row::kLogProb), stale};
  if (postprocessor_) return stage_postprocessed(rows, targets);
  if (!settings().train.loss.empty()) trainer().stage(staged_terms(outcome_terms(rows, rewards_)));
  trainer().compute_targets(targets);
}

void OnPolicyAlgorithm::recompute_advantages() {
  trainer().compute_targets(
      AdvantageTargets{.rule = rule_,
                       .segments = segments_,
                       .rewards = rewards_,
                       .behaviour_log_probs = behaviour_log_probs_.as<float>(),
                       .stale = false,
                       .recomputes = true});
}

TrainerMetrics OnPolicyAlgorithm::take_metrics() {
  TrainerMetrics metrics = trainer().take_metrics();
  if (postprocessor_) metrics.advantages = postprocessed_;
  return metrics;
}

void OnPolicyAlgorithm::stage_decisions(const Columns& rows, std::span<const RowSegment> segments) {
  rows_ = rows.at(row::kAction).rows();
  std::optional<Columns> ready = early_ ? early_->take(rows) : std::nullopt;
  if (updates_in_python(settings())) ready = staged_with_next_rows(model(), rows, segments);
  Columns decisions = ready ? std::move(*ready) : staged_decisions(model(), rows, segments);
  // The filter moves first, so that a policy is published with the filter that it trained under.
  if (!model().input().bytes) {
    Column observations = decisions.at(staged::kObservation);
    const std::span<float> numbers = observations.as<float>();
    add_to_filter(numbers.first(rows_ * model().input().size));
    filter().apply(numbers, numbers);
  }
  trainer().stage(decisions);
  units_ = model().memory == Memory::none ? rows_ : decisions.at(staged::kSequence).rows();
}

void OnPolicyAlgorithm::stage_postprocessed(const Columns& rows, AdvantageTargets targets) {
  const BatchPredictions predictions = predict_batch(trainer(), targets, model().critic);
  const std::span<const float> values = predictions.values;
  // The user sees the advantages and value targets, and not the importance weights.
  Columns importance;
  const auto terms_from = [&](std::span<const float> rewards) {
    targets.rewards = rewards;
    const Advantages found = advantages_of(targets, predictions);
    postprocessed_ = found.metrics;
    Columns shown;
    for (const auto& [name, column] : found.terms) {
      (name == staged::kAdvantage || name == staged::kValueTarget ? shown : importance)
          .set(name, column);
    }
    return shown;
  };
  Columns terms = terms_from(targets.rewards);
  terms.merge(outcome_terms(rows, targets.rewards));
  if (model().critic) terms.set("value", Column::of(values.first(rows_)));

  Columns fixed;
  fixed.set("observation", rows.at(row::kObservation));
  fixed.set("action", rows.at(row::kAction));
  if (updates_in_python(settings())) {
    const auto places = fixed.add<std::int64_t>("row", {static_cast<std::int64_t>(rows_)});
    std::iota(places.begin(), places.end(), 0);
  }
  std::vector<EpisodeRows> episodes;
  std::size_t next_final = rows_;
  for (const auto& [begin, end, ending] : targets.segments) {
    const bool goes_on = model().critic && ending != SegmentEnd::terminated;
    episodes.push_back({begin, end, goes_on ? values[next_final++] : 0});
  }
  const std::uint64_t seed = derive_key(static_cast<std::uint64_t>(settings().seed),
                                        Purpose::shuffle, static_cast<std::uint64_t>(updates()), 1);
  terms = staged_terms(
      postprocess(*postprocessor_, fixed, terms, episodes,
                  {.seed = seed, .estimate = terms_from, .refuses_unread = updates() == 0}));
  terms.merge(importance);
  stage_standardized(trainer(), terms);
}

std::vector<std::uint32_t> OnPolicyAlgorithm::all_units() const {
  std::vector<std::uint32_t> units(units_);
  std::iota(units.begin(), units.end(), 0U);
  return units;
}

void OnPolicyAlgorithm::run_epochs(const Passes& passes, const PolicyGradientLoss& loss,
                                   const AdamStep& step) {
  const auto minibatch = static_cast<std::size_t>(passes.minibatch);
  std::vector<std::uint32_t> order = all_units();
  const std::size_t parts = std::min((rows_ + minibatch - 1) / minibatch, order.size());
  RandomStream random(derive_key(static_cast<std::uint64_t>(settings().seed), Purpose::shuffle,
                                 static_cast<std::uint64_t>(updates())));
  for (int epoch = 0; epoch < passes.epochs; ++epoch) {
    if (epoch > 0 && passes.between && !passes.between()) return;
    if (parts > 1) random.shuffle(std::span(order));
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t begin = order.size() * part / parts;
      const std::size_t end = order.size() * (part + 1) / parts;
      trainer().apply(trainer().gradient(loss, std::span(order).subspan(begin, end - begin)), step);
    }
  }
}

Metrics OnPolicyAlgorithm::finish_update(const TrainerMetrics& statistics, const AdamStep& step) {
  count_update();
  const Metrics& own = statistics.user_loss;
  const bool own_is_finite = own.empty() || std::isfinite(own.at("loss"));
  const std::string what = own_is_finite ? first_non_finite(statistics) : "the loss";
  if (!what.empty() && !own.empty()) {
    throw Error(fmt::format(
        "{} became NaN or infinite in update {}. Look in {} for a division by zero, or a logarithm "
        "or root of zero; or lower train.lr (now {})",
        what, updates(), settings().train.loss, step.lr));
  }
  require_finite(what, step);
  Metrics metrics{{"policy_loss", statistics.policy_loss},
                  {"entropy", statistics.entropy},
                  {"gradient_norm", statistics.gradient_norm},
                  {"lr", step.lr}};
  if (rows_ > 0) metrics["lag_kl"] = statistics.advantages.lag_kl;
  add_user_loss(metrics, own);
  return metrics;
}

Columns OnPolicyAlgorithm::save() const {
  Columns state = ModelAlgorithm::save();
  state.merge(reward_scaler_.save(), kRewardPart);
  return state;
}

void OnPolicyAlgorithm::load(const Columns& state) {
  ModelAlgorithm::load(state);
  reward_scaler_.load(state.under(kRewardPart));
}

}  // namespace rollq
