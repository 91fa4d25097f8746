#include "learner/speed_report.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/core/duration.h"

namespace rollq {
namespace {

/// With a lag, a learner that is busy for less of the time than this is waiting for samples.
constexpr double kBusyLearner = 0.8;
/// Workers that spend this share of their time on the job's tasks are not kept from it by others.
constexpr double kBusyWorkers = 0.6;
/// Transfer is worth a change once it takes this share of a task, and this many seconds.
constexpr double kCostlyTransfer = 0.15;
constexpr double kNoticeableTransfer = 0.005;
/// What the suggested settings bring it down to.
constexpr double kHarmlessTransfer = 0.07;
constexpr int kMaxRolloutSteps = 1'000'000;

std::string overlap_advice(const RolloutSettings& rollout) {
  return rollout.lag == 0 ? "; in a new run, --set rollout.lag=1 lets sampling and learning overlap"
                          : "";
}

std::string transfer_advice(const wire::TimeSplit& time, const RolloutSettings& rollout,
                            int slots) {
  const double work = std::max(time.environment() + time.inference(), 1e-6);
  const double steps = std::min<double>(
      std::ceil(rollout.steps * time.transfer() / (kHarmlessTransfer * work)), kMaxRolloutSteps);
  std::string settings = fmt::format("--set rollout.steps={:.0f}", steps);
  if (rollout.lag == 0) settings += " --set rollout.lag=1";
  if (rollout.lanes < std::min(slots, rollout.envs)) {
    settings += fmt::format(" --set rollout.lanes={}", std::min(slots, rollout.envs));
  }
  return fmt::format(
      "a task travels for {} and works for {}; use workers nearer the broker or, if batches {:.0f} "
      "times as large suit the job, start a new run with longer tasks: {}",
      format_duration(time.transfer()), format_duration(work), steps / rollout.steps, settings);
}

std::string sampling_advice(const RolloutSettings& rollout, int slots) {
  const int at_once = rollout.lanes * (rollout.lag + 1);
  if (rollout.max_tasks > 0 && rollout.max_tasks < std::min(slots, at_once)) {
    return "rollout.max_tasks leaves workers idle; raise it";
  }
  if (slots < at_once) {
    return fmt::format("add workers: it can run {} rollouts at once, and they have room for {}{}",
                       at_once, slots, overlap_advice(rollout));
  }
  return fmt::format(
      "in a new run, raise rollout.lanes{} and add workers, unless other jobs are using them{}",
      rollout.lanes == rollout.envs ? " and rollout.envs," : "", overlap_advice(rollout));
}

}  // namespace

SpeedTally& SpeedTally::operator+=(const SpeedTally& other) {
  updates += other.updates;
  steps += other.steps;
  seconds += other.seconds;
  learning += other.learning;
  sampling.environment += other.sampling.environment;
  sampling.inference += other.sampling.inference;
  sampling.queue += other.sampling.queue;
  sampling.transfer += other.sampling.transfer;
  return *this;
}

void report_speed(const SpeedTally& tally, const RolloutSettings& rollout, int slots,
                  wire::JobStatusT& status) {
  const auto updates = static_cast<double>(tally.updates);
  const SamplingTimes& sums = tally.sampling;
  const wire::TimeSplit time(sums.environment / updates, sums.inference / updates,
                             sums.queue / updates, sums.transfer / updates,
                             tally.learning / updates);
  status.time = time;
  status.steps_per_second = static_cast<double>(tally.steps) / std::max(tally.seconds, 1e-9);

  const double work = time.environment() + time.inference();
  if (tally.learning >= (rollout.lag == 0 ? 0.5 : kBusyLearner) * tally.seconds) {
    status.bottleneck = "learning";
    status.advice = fmt::format(
        "more workers will not help; give the learner more cores or a GPU, or do less in each "
        "update{}",
        overlap_advice(rollout));
  } else if (time.transfer() > kNoticeableTransfer &&
             time.transfer() > kCostlyTransfer * (work + time.transfer())) {
    status.bottleneck = "transfer";
    status.advice = transfer_advice(time, rollout, slots);
  } else {
    const bool in_environment = time.environment() >= time.inference();
    // Tasks that wait behind the job's own show only that its workers are kept busy.
    const int at_once = rollout.lanes * (rollout.lag + 1);
    const int running =
        std::min({slots, at_once, rollout.max_tasks > 0 ? rollout.max_tasks : slots});
    const bool is_working =
        rollout.lanes * work * updates >= kBusyWorkers * running * tally.seconds;
    status.bottleneck = time.queue() > work && !is_working ? "queue"
                        : in_environment                   ? "environment"
                                                           : "inference";
    status.advice = sampling_advice(rollout, slots);
  }
}

void advise_offline(const SpeedTally& tally, const EvaluationSettings& evaluation,
                    wire::JobStatusT& status) {
  status.bottleneck = "learning";
  status.advice = evaluation.every > 0 && tally.learning < tally.seconds / 2
                      ? "evaluations on data.test take most of the time; raise evaluation.every"
                      : "give the learner more cores or a GPU, or make the model smaller";
}

}  // namespace rollq
