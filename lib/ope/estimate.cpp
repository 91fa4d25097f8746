#include "lib/ope/estimate.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <cmath>
#include <filesystem>

#include "lib/batch/rows.h"
#include "lib/core/text.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/ope/fitted_q.h"

namespace rollq {
namespace {

/// With fewer, percentile intervals of skewed sums are far too narrow.
constexpr double kEnoughEpisodes = 30;
/// A mean weight is suspect once it is this far from 1, beyond so many standard errors.
constexpr double kHarmlessWeightGap = 0.05;
constexpr double kWeightErrors = 4;
/// A share of the log's steps.
constexpr double kHarmlessUnfinished = 0.02;
constexpr double kHarmlessUnlogged = 0.05;

double mean_last_weight(std::span<const EpisodeSpan> episodes, std::span<const double> log_w_t) {
  double sum = 0;
  for (const EpisodeSpan& episode : episodes) sum += limited_weight(log_w_t[episode.end - 1]);
  return sum / static_cast<double>(episodes.size());
}

/// Empty if the weights give no cause for doubt.
std::string doubt_about_weights(const Estimate& estimate) {
  const double size = estimate.effective_sample_size;
  const auto episodes = static_cast<double>(estimate.episodes);
  if (size < kEnoughEpisodes) {
    return fmt::format(
        "the data cannot support these estimates: the effective sample size is {:.3g} of {}, and "
        "about {} are needed. pdis, wis and dr's correction rest on a few episodes or none, dm on "
        "the network's guesses, and the intervals are too narrow. Log more episodes, or with a "
        "policy nearer to this one",
        size, counted(static_cast<std::int64_t>(estimate.episodes), "episode"), kEnoughEpisodes);
  }
  const double error = estimate.mean_weight * std::sqrt(std::max(1 / size - 1 / episodes, 0.0));
  if (std::abs(estimate.mean_weight - 1) <= kHarmlessWeightGap + kWeightErrors * error) return "";
  return fmt::format(
      "the data cannot support these estimates: the episodes' mean weight is {:.3g} and should be "
      "1. Either the log seldom or never tries what this policy would do, or its probabilities are "
      "not the true ones",
      estimate.mean_weight);
}

void add_doubts_about_log(const LoggedEpisodes& episodes, std::vector<std::string>& warnings) {
  const Log& log = episodes.log();
  if (!log.episode_fault.empty()) {
    warnings.push_back(
        fmt::format("parts of episodes are counted as if they were whole: {}", log.episode_fault));
  }
  const std::size_t unfinished = episodes.unfinished();
  if (!episodes.any_ended()) {
    warnings.emplace_back(
        "no logged episode is marked as ended, so each is taken to end with its last row");
  } else if (episodes.unfinished_steps() > kHarmlessUnfinished * log.steps()) {
    warnings.push_back(fmt::format(
        "the log ends before {} of its {} episodes do. They hold {:.0f}% of its steps and are left "
        "out, which favours short episodes; if a time limit ended them, set data.time_limit",
        unfinished, episodes.spans().size() + unfinished,
        100.0 * episodes.unfinished_steps() / log.steps()));
  }
}

/// As far as their paths show: the test logs are the training logs, or lie in them, or hold them.
bool tests_what_it_learnt(const DataSettings& data) {
  const auto covers = [](const std::string& whole, const std::string& part) {
    const std::string pattern = (std::filesystem::path(whole) / "").parent_path();
    return whole == part ||
           fnmatch(pattern.c_str(), part.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
  };
  return !data.train.empty() && !data.test.empty() &&
         (covers(data.train, data.test) || covers(data.test, data.train));
}

void add_doubts_about_weights(Estimate& estimate, const Log& log, std::span<const double> log_w_t) {
  std::vector<std::string>& warnings = estimate.warnings;
  if (std::string doubt = doubt_about_weights(estimate); !doubt.empty()) {
    warnings.push_back(std::move(doubt));
  }
  if (std::ranges::max(log_w_t) > std::log(kLargestWeight)) {
    warnings.push_back(
        fmt::format("pdis and dr mean nothing: some weights are over {:g}, which true "
                    "probabilities all but rule out, and were counted as that",
                    kLargestWeight));
  }
  const auto is_certain = [](float log_prob) { return log_prob == 0; };
  if (std::ranges::all_of(log.rows.get<float>(row::kLogProb), is_certain)) {
    warnings.emplace_back(
        "every logged probability is 1: the logging policy either never explored, and then says "
        "nothing of other actions, or did not record its true probabilities, as RLlib's "
        "epsilon-greedy does not");
  }
}

void add_doubts_about_range(const JudgedPolicy& judged, std::vector<std::string>& warnings) {
  std::vector<float> low(judged.actions, INFINITY);
  std::vector<float> high(judged.actions, -INFINITY);
  for (std::size_t at = 0; at < judged.logged.size(); ++at) {
    low[at % judged.actions] = std::min(low[at % judged.actions], judged.logged[at]);
    high[at % judged.actions] = std::max(high[at % judged.actions], judged.logged[at]);
  }
  double outside = 0;
  for (std::size_t first = 0; first < judged.chosen.size(); first += judged.actions) {
    const auto action = std::span(judged.chosen).subspan(first, judged.actions);
    const bool is_inside = std::ranges::equal(low, action, std::less_equal()) &&
                           std::ranges::equal(high, action, std::greater_equal());
    outside += is_inside ? 0 : 1;
  }
  const double share = outside / static_cast<double>(judged.log_k_t.size());
  if (share <= kHarmlessUnlogged) return;
  warnings.push_back(fmt::format(
      "the data cannot support this estimate: {:.0f}% of the policy's actions lie outside the "
      "range "
      "of the logged ones, where dm is the network's guess. If the environment clips them, give "
      "its bounds with [env] or data.action_low and data.action_high, and train again",
      100 * share));
}

}  // namespace

void require_estimable(const Log& log, const EstimateSettings& settings) {
  const FlatSpace& action = log.seat.action;
  if (action.kind == FlatSpace::Kind::composite) {
    throw InputError(fmt::format(
        "estimates need one discrete action or a box of continuous ones, and these are {}",
        action.describe()));
  }
  if (action.kind == FlatSpace::Kind::box && settings.epsilon > 0) {
    throw InputError(
        "estimate.epsilon is for discrete actions; set it to 0, and evaluation.greedy = false to "
        "judge the policy as it draws");
  }
  if (action.kind == FlatSpace::Kind::box || log.probability_fault.empty()) return;
  throw InputError(fmt::format(
      "{}. Estimates need the probability with which the logging policy took each action; `rollq "
      "collect` records it, and data.columns.probability names its column",
      log.probability_fault));
}

Estimate estimate_policy(const Policy& policy, const Log& log, const JobSettings& settings,
                         const std::stop_token& stop) {
  require_estimable(log, settings.estimate);
  const double gamma = settings.train.gamma;
  const auto seed = derive_key(static_cast<std::uint64_t>(settings.seed), Purpose::evaluation);
  const LoggedEpisodes logged(log);
  const std::span<const EpisodeSpan> episodes = logged.spans();
  const auto r_t = log.rows.get<float>(row::kReward);

  const JudgedPolicy judged = judge_policy(
      policy, {settings.evaluation.greedy, settings.estimate.epsilon, seed}, logged, stop);
  const std::vector<double> log_w_t = log_weights(episodes, judged.log_k_t);
  const FittedQ fit = fit_q(logged, judged, gamma, settings.estimate, seed, stop);

  const auto mean = [&](std::vector<double> returns) {
    return [&stop, returns = std::move(returns)](EpisodeCounts counts) {
      if (stop.stop_requested()) throw EstimateStopped();
      return counted_mean(returns, counts);
    };
  };
  std::vector<Statistic> statistics{mean(logged_returns(episodes, r_t, gamma)),
                                    mean(direct_returns(episodes, fit.values))};
  if (!judged.is_continuous()) {
    statistics.insert(statistics.end(),
                      {mean(per_decision_returns(episodes, r_t, log_w_t, gamma)),
                       WeightedSampling(episodes, r_t, log_w_t, gamma),
                       mean(doubly_robust_returns(episodes, r_t, log_w_t, fit.values, gamma))});
  }
  const std::vector<Interval> found =
      bootstrap(episodes.size(), settings.estimate.resamples, RandomStream(seed), statistics);
  Estimate estimate{.has_weights = !judged.is_continuous(),
                    .behaviour = found[0],
                    .dm = found[1],
                    .episodes = episodes.size(),
                    .unfinished = logged.any_ended() ? logged.unfinished() : 0,
                    .horizon = logged.horizon(),
                    .settled = fit.settled,
                    .rounds = fit.rounds};
  if (estimate.has_weights) {
    estimate.pdis = found[2];
    estimate.wis = found[3];
    estimate.dr = found[4];
    estimate.effective_sample_size = effective_sample_size(episodes, log_w_t);
    estimate.mean_weight = mean_last_weight(episodes, log_w_t);
    add_doubts_about_weights(estimate, log, log_w_t);
  } else {
    add_doubts_about_range(judged, estimate.warnings);
  }
  if (!estimate.settled) {
    estimate.warnings.push_back(fmt::format(
        "fitted Q evaluation did not settle in {}, so dm may be far off{}; raise "
        "estimate.max_rounds, or lower estimate.lr",
        counted(estimate.rounds, "round"), estimate.has_weights ? " and dr noisy" : ""));
  }
  add_doubts_about_log(logged, estimate.warnings);
  if (tests_what_it_learnt(settings.data)) {
    estimate.warnings.emplace_back(
        "the policy learnt from these logs, so every estimate flatters it; judge it on logs that "
        "are not in data.train");
  }
  return estimate;
}

Metrics metrics_of(const Estimate& estimate) {
  Metrics metrics;
  const auto add = [&](const std::string& name, double value) {
    metrics[std::string(kEstimateMetrics) + name] = value;
  };
  for (const auto& [name, interval] : estimate.intervals()) {
    add(name, interval.value);
    add(name + "_low", interval.low);
    add(name + "_high", interval.high);
  }
  if (estimate.has_weights) {
    add("effective_sample_size", estimate.effective_sample_size);
    add("mean_weight", estimate.mean_weight);
  }
  add("settled", estimate.settled ? 1 : 0);
  add("rounds", estimate.rounds);
  return metrics;
}

}  // namespace rollq
