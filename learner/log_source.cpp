#include "learner/log_source.h"

#include "lib/core/duration.h"
#include "lib/core/log.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/ope/estimate.h"
#include "lib/ope/likelihood.h"

namespace rollq {
namespace {

const std::string kLikelihoodMetric = "log_likelihood";

}  // namespace

LogSource::LogSource(JobInbox& inbox, Reporter& reporter, const Timing& timing,
                     const JobSettings& settings, JobData data)
    : inbox_(inbox),
      reporter_(reporter),
      timing_(timing),
      settings_(settings),
      data_(std::move(data)),
      batches_(data_.train, settings.rollout, static_cast<std::uint64_t>(settings.seed)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {
  if (settings.evaluation.every == 0) return;
  if (!data_.test) throw InputError("the job evaluates, but was submitted without data.test");
  if (estimates()) {
    require_estimable(*data_.test, settings.estimate);
  } else {
    reporter_.log(fmt::format(
        "a clone is estimated only if it has one discrete action, so evaluations give only {}",
        kLikelihoodMetric));
  }
}

bool LogSource::estimates() const {
  // An estimate of continuous actions takes far longer than the cloning between two of them.
  return data_.train.seat.action.kind == FlatSpace::Kind::discrete ||
         settings_.algorithm->needs().rewards;
}

std::string LogSource::score_metric() const {
  if (!estimates()) return kLikelihoodMetric;
  return metric_of(data_.train.seat.action.low.empty() ? settings_.estimate.best_by
                                                       : Estimator::dm);
}

void LogSource::order_batch(const SamplingPlan::SharedOrder& batch) {
  orders_.post([this, number = batch->batch](const std::stop_token&) {
    Batch drawn{.number = number, .rows = {batches_.draw(number)}, .lane_states = {LaneState()}};
    drawn.steps = static_cast<std::int64_t>(drawn.rows.front().at(row::kReward).rows());
    return drawn;
  });
}

void LogSource::order_evaluation(std::int64_t update, const PolicySet& policies) {
  orders_.post([this, update, policy = policies.front()](const std::stop_token& stop) {
    return evaluate(update, decode_policy(policy->content), stop);
  });
}

void LogSource::serve(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { orders_.post({}); });
  try {
    while (!stop.stop_requested()) {
      const std::optional<Order> order = orders_.take(Clock::now() + timing_.lease);
      if (order && *order) inbox_.post((*order)(stop));
    }
  } catch (const std::exception& error) {
    if (!stop.stop_requested()) inbox_.post(Ending{Ending::Kind::failed, error.what()});
  }
}

Evaluated LogSource::evaluate(std::int64_t update, const Policy& policy,
                              const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  evaluating_.emplace(update, Clock::now());
  lock.unlock();
  Metrics metrics;
  if (estimates()) {
    const Estimate estimate = estimate_policy(policy, data_.test.value(), settings_, stop);
    warn(estimate.warnings);
    metrics = metrics_of(estimate);
  }
  if (!settings_.algorithm->needs().rewards) {
    metrics[kLikelihoodMetric] = mean_log_likelihood(policy, data_.test.value(), stop);
  }
  Evaluated evaluated{update};
  for (const auto& [name, value] : metrics) evaluated.episodes.metric_sums.add(name, value);
  lock.lock();
  evaluating_.reset();
  return evaluated;
}

void LogSource::warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    if (warned_.insert(gist_of(warning)).second) reporter_.log("warning: " + warning);
  }
  const std::lock_guard lock(mutex_);
  warnings_ = warnings;
}

DriverStatus LogSource::status() {
  const std::lock_guard lock(mutex_);
  DriverStatus status{.notes = warnings_};
  if (evaluating_ && Clock::now() - evaluating_->second > timing_.silence()) {
    status.working = fmt::format(
        "the evaluation of update {} on data.test has taken {}; smaller estimate.hidden, fewer "
        "estimate.resamples or a shorter log make it faster",
        evaluating_->first, format_duration(seconds_since(evaluating_->second)));
  }
  return status;
}

}  // namespace rollq
