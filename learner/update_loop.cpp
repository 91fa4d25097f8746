#include "learner/update_loop.h"

#include <cmath>

#include "lib/backends/backend.h"
#include "lib/core/duration.h"
#include "lib/core/overloaded.h"
#include "lib/core/wire.h"
#include "lib/job/policies.h"
#include "producer/drivers/requirements.h"

namespace rollq {
namespace {

/// Snapshots that are kept only in case of a failure take no more than 1 part in this of the time.
constexpr int kSnapshotThrift = 100;

}  // namespace

namespace {

/// Ends with advice, as `explain` wants.
std::string size_of_update(const JobSettings& job) {
  const std::int64_t replay = job.algorithm->needs().replay_rows;
  if (is_offline(job)) return "a batch of logs and its update; lower train.minibatch";
  return fmt::format(
      "a batch of {} environments x {} steps{} and its update; lower {}rollout.envs, rollout.steps "
      "or train.minibatch",
      job.rollout.envs, job.rollout.steps,
      replay > 0 ? fmt::format(", a replay of {} rows", replay) : "",
      replay > 0 ? "train.replay_rows, " : "");
}

}  // namespace

UpdateLoop::UpdateLoop(Parts parts, const JobSettings& settings)
    : parts_(parts),
      settings_(settings),
      timing_(parts.broker.timing()),
      last_row_{parts.training.updates(),
                parts.training.steps(),
                0,
                {{"return_mean", parts.training.episodes().return_mean().value_or(NAN)}}},
      seconds_(parts.training.seconds()),
      reports_(timing_.heartbeat() / 4, [this] { report(); }) {}

Ending UpdateLoop::run() {
  Ending ending;
  try {
    ending = train();
    if (ending.kind == Ending::Kind::done) ending = await_evaluations(ending);
  } catch (const std::exception& error) {
    ending = ending_by(error, size_of_update(settings_));
    const Evaluations::Shared last_good = proven_ ? proven_ : unproven_;
    report_end();
    if (last_good && saved_update_ < last_good->updates) save(*last_good);
    return ending;
  }
  report_end();
  report_reproducibility(ending.kind == Ending::Kind::done && ending.detail == "time");
  if (ending.kind == Ending::Kind::lost) return ending;
  if (ending.kind == Ending::Kind::done) {
    for (const std::string& line : parts_.training.warnings_at_end()) parts_.reporter.log(line);
  }
  const std::string hash = parts_.training.weights_hash();
  parts_.reporter.change([&](wire::JobStatusT& status) { status.weights_hash = hash; });
  save(parts_.training.checkpoint());
  return ending;
}

Ending UpdateLoop::train() {
  Training& training = parts_.training;
  report_reproducibility();
  parts_.source.expect_rows(training.row_forms());
  if (!training.stop_reached()) {
    for (const SamplingPlan::SharedOrder& batch : training.plan().orders())
      parts_.source.order_batch(batch);
  }
  for (const auto& [update, checkpoint] : std::map(parts_.evaluations.pending())) {
    evaluate(checkpoint, policies_saved_in(*checkpoint, settings_));
  }
  unproven_ = std::make_shared<Checkpoint>(training.checkpoint());
  while (true) {
    if (const auto key = training.stop_reached()) return {Ending::Kind::done, *key};
    if (const auto ending = receive(batches_.empty() ? timing_.heartbeat() / 4 : Duration())) {
      return *ending;
    }
    if (!batches_.empty()) {
      update();
      take_snapshots();
      continue;
    }
    // Time without any place to run is not time spent training.
    const Time now = Clock::now();
    const double waited = seconds(now - std::exchange(counted_, now));
    if (parts_.source.status().blocked) continue;
    training.add_seconds(waited);
    step_.seconds += waited;
  }
}

std::optional<Ending> UpdateLoop::receive(Duration patience) {
  std::optional<Ending> ending;
  for (JobSignal& signal : parts_.inbox.take_all(Clock::now() + patience)) {
    std::visit(Overloaded{
                   [&](Batch& batch) { batches_.push_back(std::move(batch)); },
                   [&](const Evaluated& evaluated) {
                     Evaluations::Outcome outcome = parts_.evaluations.finish(evaluated);
                     parts_.reporter.change([&](wire::JobStatusT& status) {
                       if (outcome.score) status.evaluation_return = outcome.score;
                     });
                     parts_.reporter.add_evaluation(std::move(outcome.row));
                     if (outcome.best) parts_.writer.save_best(std::move(outcome.best));
                   },
                   [](const EnvSpec&) {},
                   [&](const Ending& other) {
                     if (!ending || other.kind == Ending::Kind::lost) ending = other;
                   },
               },
               signal);
  }
  return ending;
}

void UpdateLoop::update() {
  Training& training = parts_.training;
  const Time start = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    updating_since_ = start;
  }
  const std::int64_t steps_before = training.steps();
  const std::string idle = key_of_zero_lr(settings_, steps_before);
  if (!idle.empty() && !std::exchange(has_stopped_learning_, true)) {
    parts_.reporter.log(fmt::format(
        "{0} is 0 at step {1}, so the weights do not change; give it a longer schedule, or a "
        "number, with --set {0}=VALUE",
        idle, steps_before));
  }
  step_.sampling = batches_.front().times;
  const Usage of_workers = batches_.front().usage;
  Training::Step step = training.learn(std::move(batches_.front()));
  batches_.pop_front();
  if (!training.stop_reached()) parts_.source.order_batch(step.next);

  const Time now = Clock::now();
  const double taken = seconds(now - std::exchange(counted_, now));
  training.add_seconds(taken);
  step_.updates = 1;
  step_.steps = training.steps() - steps_before;
  step_.seconds += taken;
  step_.learning = seconds(now - start);
  step.row.values["steps_per_second"] = static_cast<double>(step_.steps) / step_.seconds;
  parts_.reporter.add_metrics(step.row);
  if (training.why_irreproducible() != irreproducible_) report_reproducibility();

  const std::lock_guard lock(mutex_);
  updating_since_.reset();
  usage_ += of_workers;
  usage_.learning_device = device_use().seconds;
  recent_ += step_;
  whole_ += std::exchange(step_, {});
  last_row_ = std::move(step.row);
  seconds_ = training.seconds();
}

void UpdateLoop::report_reproducibility(bool has_stopped_by_time) {
  const std::string& observed = parts_.training.why_irreproducible();
  const std::string of_job = why_irreproducible(settings_, has_stopped_by_time);
  if (std::exchange(irreproducible_, observed) != observed && of_job.empty()) {
    parts_.reporter.log("not reproducible: " + observed);
  }
  parts_.reporter.change([&](wire::JobStatusT& status) {
    status.irreproducible = of_job.empty() ? observed : of_job;
  });
}

void UpdateLoop::evaluate(Evaluations::Shared checkpoint, const PolicySet& policies) {
  evaluated_update_ = checkpoint->updates;
  parts_.evaluations.add(std::move(checkpoint));
  parts_.source.order_evaluation(evaluated_update_, policies);
}

void UpdateLoop::take_snapshots() {
  const Training& training = parts_.training;
  if (unproven_) proven_ = std::exchange(unproven_, nullptr);
  if (std::exchange(saves_when_proven_, false)) save(*proven_);
  const Time start = Clock::now();
  const auto is_every = [&](int period) { return period > 0 && training.updates() % period == 0; };
  bool to_evaluate = is_every(settings_.evaluation.every);
  if (to_evaluate && !parts_.evaluations.has_room()) {
    to_evaluate = false;
    if (!std::exchange(has_skipped_evaluation_, true)) {
      parts_.reporter.log(
          "evaluations take longer than the training between them, so some are skipped; raise "
          "evaluation.every or lower evaluation.episodes");
    }
  }
  const bool to_save = is_every(settings_.checkpoint.every) ||
                       seconds(start - saved_) >= settings_.checkpoint.interval;
  if (!to_evaluate && !to_save && start < next_snapshot_) return;

  unproven_ = std::make_shared<Checkpoint>(training.checkpoint());
  next_snapshot_ = start + kSnapshotThrift * (Clock::now() - start);
  if (to_evaluate) evaluate(unproven_, training.policies());
  saves_when_proven_ = to_save;
}

void UpdateLoop::save(Checkpoint checkpoint) {
  parts_.evaluations.save_into(checkpoint);
  saved_ = Clock::now();
  saved_update_ = checkpoint.updates;
  parts_.writer.save(std::make_shared<Checkpoint>(std::move(checkpoint)));
}

Ending UpdateLoop::await_evaluations(Ending ending) {
  const Training& training = parts_.training;
  if (settings_.evaluation.every == 0) return ending;
  if (evaluated_update_ != training.updates()) {
    evaluate(std::make_shared<Checkpoint>(training.checkpoint()), training.policies());
  }
  while (!parts_.evaluations.pending().empty()) {
    if (auto other = receive(timing_.heartbeat())) return *other;
  }
  return ending;
}

void UpdateLoop::describe(wire::JobStatusT& status) {
  status.updates = last_row_.update;
  status.steps = last_row_.steps;
  status.seconds = seconds_;
  if (!earlier_usage_) earlier_usage_ = Usage::of(status.usage);
  usage_.learning_cpu = process_cpu_seconds() - start_cpu_;
  status.usage = (Usage(*earlier_usage_) += usage_).to_wire();
  status.metrics.clear();
  for (const auto& [name, value] : last_row_.values) {
    if (!std::isfinite(value)) continue;
    if (name == "return_mean") status.return_mean = value;
    wire::NamedNumberT metric;
    metric.name = name;
    metric.value = value;
    status.metrics.push_back(boxed(std::move(metric)));
  }
}

void UpdateLoop::describe_speed(const SpeedTally& tally, int slots,
                                wire::JobStatusT& status) const {
  report_speed(tally, settings_.rollout, slots, status);
  if (is_offline(settings_)) advise_offline(tally, settings_.evaluation, status);
}

void UpdateLoop::report() {
  const DriverStatus driver = parts_.source.status();
  const std::string storing = parts_.writer.problem();
  const std::lock_guard lock(mutex_);
  parts_.reporter.change([&](wire::JobStatusT& status) {
    describe(status);
    status.workers = driver.workers;
    status.waiting = driver.waiting;
    status.working = driver.working;
    status.blocked = driver.blocked;
    status.notes = driver.notes;
    if (!storing.empty()) status.notes.push_back(storing);
    if (updating_since_ && Clock::now() - *updating_since_ > timing_.silence()) {
      status.working = fmt::format("update {} has been learning for {}", last_row_.update + 1,
                                   format_duration(seconds_since(*updating_since_)));
    }
    if (recent_.updates == 0) return;
    const bool is_enough = recent_.seconds >= seconds(timing_.heartbeat());
    if (!is_enough && whole_.updates > recent_.updates) return;
    describe_speed(recent_, driver.slots, status);
    if (is_enough) recent_ = {};
  });
}

void UpdateLoop::report_end() {
  reports_.stop();
  const DriverStatus driver = parts_.source.status();
  seconds_ = parts_.training.seconds();
  parts_.reporter.change([&](wire::JobStatusT& status) {
    describe(status);
    status.workers = driver.workers;
    status.waiting.clear();
    status.working.clear();
    status.blocked = false;
    status.notes = driver.notes;
    if (whole_.updates > 0) describe_speed(whole_, driver.slots, status);
    if (seconds_ > 0) status.steps_per_second = static_cast<double>(status.steps) / seconds_;
  });
}

}  // namespace rollq
