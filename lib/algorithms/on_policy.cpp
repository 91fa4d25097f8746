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

}  // namespace

OnPolicyAlgorithm::OnPolicyAlgorithm(const JobSettings& settings, const Seat& seat,
                                     const BackendChoice& backend)
    : ModelAlgorithm(settings, seat, backend),
      postprocessor_(make_postprocessor(script_at(settings, settings.train.loss))),
      reward_scaler_(settings.train) {}

std::function<void(const Columns& rows)> OnPolicyAlgorithm::prefetch() {
  auto upload = trainer().early_upload();
  // A filter changes observations in their update, after any upload would have read them.
  const bool filtering = settings().model.observation_filter != FilterKind::none;
  if (!upload || filtering || !filter().mean.empty()) return {};
  early_ = std::make_shared<Prefetcher>(model(), std::move(upload));
  return [early = early_](const Columns& rows) { early->add(rows); };
}

void OnPolicyAlgorithm::stage_batch(const Columns& rows, const AdvantageRule& rule) {
  batch_ = {
      .rule = rule, .segments = segments_of(rows), .behaviour_log_probs = rows.at(row::kLogProb)};
  batch_.rewards = reward_scaler_.scale(rows, batch_.segments);
  stage_decisions(rows);

  const RolloutSettings& rollout = settings().rollout;
  const bool stale = rollout.lag > 0 || !rollout.sends_exact_policies() ||
                     settings().model.observation_filter == FilterKind::mean_std;
  const std::size_t count = batch_.rewards.size();
  Forecast& forecast = batch_.forecast;
  if (stale) forecast.log_probs.resize(count);
  if (model().critic) forecast.values.resize(count + rows.at(row::kFinalObservation).rows());

  // A user's postprocess runs on the host, one episode at a time.
  awaits_forecast_ = trainer().estimates_on_device() && !postprocessor_;
  if (awaits_forecast_) {
    if (!settings().train.loss.empty()) trainer().stage(staged_terms(outcome_terms(rows)));
    trainer().stage_estimates(rule, {batch_.rewards, batch_.behaviour_log_probs.as<float>(),
                                     next_rows_in(batch_.segments), stale});
    return;
  }
  trainer().evaluate({forecast.log_probs, forecast.values});
  estimate();
  stage_terms(rows);
}

LossStatistics OnPolicyAlgorithm::take_statistics() {
  const LossStatistics statistics = trainer().take_statistics();
  if (std::exchange(awaits_forecast_, false)) {
    trainer().take_predictions({batch_.forecast.log_probs, batch_.forecast.values});
    estimate();
  }
  return statistics;
}

void OnPolicyAlgorithm::stage_decisions(const Columns& rows) {
  const std::size_t count = rows.at(row::kAction).rows();
  std::optional<Columns> ready = early_ ? early_->take(rows) : std::nullopt;
  Columns decisions = ready ? std::move(*ready) : staged_decisions(model(), rows, batch_.segments);
  // The filter moves first, so that a policy is published with the filter that it trained under.
  if (!model().bytes) {
    Column observations = decisions.at(staged::kObservation);
    const std::span<float> numbers = observations.as<float>();
    add_to_filter(numbers.first(count * model().inputs));
    filter().apply(numbers, numbers);
  }
  trainer().stage(decisions);
  units_ = model().memory == Memory::none ? count : decisions.at(staged::kSequence).rows();
}

void OnPolicyAlgorithm::estimate() {
  estimates_ = advantages_of(batch_.rule, batch_.segments, batch_.rewards,
                             batch_.behaviour_log_probs.as<float>(), batch_.forecast);
}

Columns OnPolicyAlgorithm::estimated_terms() const {
  Columns terms;
  terms.set(staged::kAdvantage, Column::of(estimates_.advantages));
  if (model().critic) terms.set(staged::kValueTarget, Column::of(estimates_.value_targets));
  return terms;
}

void OnPolicyAlgorithm::stage_terms(const Columns& rows) {
  Columns terms = estimated_terms();
  if (!settings().train.loss.empty()) terms = own_terms(rows, std::move(terms));
  Column advantages = terms.at(staged::kAdvantage);
  standardize(advantages.as<float>());
  const std::vector<float>& proximal = batch_.forecast.log_probs;
  terms.set(staged::kProximalLogProb,
            proximal.empty() ? batch_.behaviour_log_probs : Column::of(proximal));
  terms.set(staged::kWeight, Column::of(estimates_.weights));
  trainer().stage(terms);
}

Columns OnPolicyAlgorithm::outcome_terms(const Columns& rows) const {
  Columns terms;
  terms.set("reward", Column::of(batch_.rewards));
  terms.set("log_prob", rows.at(row::kLogProb));
  terms.set("terminated", as_floats(rows.at(row::kTerminated)));
  terms.set("truncated", as_floats(rows.at(row::kTruncated)));
  return terms;
}

Columns OnPolicyAlgorithm::own_terms(const Columns& rows, Columns terms) {
  const std::size_t count = batch_.rewards.size();
  const std::span<const float> values = batch_.forecast.values;
  terms.merge(outcome_terms(rows));
  if (model().critic) terms.set("value", Column::of(values.first(count)));
  if (!postprocessor_) return staged_terms(terms);

  Columns fixed;
  fixed.set("observation", rows.at(row::kObservation));
  fixed.set("action", rows.at(row::kAction));
  std::vector<EpisodeRows> episodes;
  std::size_t next_final = count;
  for (const auto& [begin, end, ending] : batch_.segments) {
    const bool goes_on = model().critic && ending != SegmentEnd::terminated;
    episodes.push_back({begin, end, goes_on ? values[next_final++] : 0});
  }
  const std::uint64_t seed = derive_key(static_cast<std::uint64_t>(settings().seed),
                                        Purpose::shuffle, static_cast<std::uint64_t>(updates()), 1);
  const auto estimate_from = [this](std::span<const float> rewards) {
    batch_.rewards.assign(rewards.begin(), rewards.end());
    estimate();
    return estimated_terms();
  };
  return staged_terms(
      postprocess(*postprocessor_, fixed, terms, episodes,
                  {.seed = seed, .estimate = estimate_from, .refuses_unread = updates() == 0}));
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
  const std::size_t parts =
      std::min((batch_.rewards.size() + minibatch - 1) / minibatch, order.size());
  RandomStream random(derive_key(static_cast<std::uint64_t>(settings().seed), Purpose::shuffle,
                                 static_cast<std::uint64_t>(updates())));
  for (int epoch = 0; epoch < passes.epochs; ++epoch) {
    if (parts > 1) random.shuffle(std::span(order));
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t begin = order.size() * part / parts;
      const std::size_t end = order.size() * (part + 1) / parts;
      trainer().apply(trainer().gradient(loss, std::span(order).subspan(begin, end - begin)), step);
    }
  }
}

Metrics OnPolicyAlgorithm::finish_update(const LossStatistics& statistics, const AdamStep& step) {
  count_update();
  const Metrics own = trainer().take_own_statistics();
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
  if (!estimates_.weights.empty()) metrics["lag_kl"] = estimates_.lag_kl;
  for (const auto& [name, mean] : own) metrics[name == "loss" ? name : "loss_" + name] = mean;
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
