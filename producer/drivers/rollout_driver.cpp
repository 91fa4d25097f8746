#include "producer/drivers/rollout_driver.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/broker/placement.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"
#include "lib/rollout/sampler.h"
#include "producer/drivers/board_status.h"
#include "producer/drivers/pinned_board.h"
#include "producer/drivers/requirements.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

/// Carrying the policy saves each task a round trip, and costs the learner a copy for each.
constexpr std::int64_t kMaxCarriedInBatch = std::int64_t{384} << 10;

/// An evaluation's id is this plus its update; a rollout's is below it.
constexpr std::int64_t kFirstEvaluationId = std::int64_t{1} << 62;

constexpr std::int64_t kDescriptionId = kFirstEvaluationId - 1;
const std::string kDescriptionQueue = "descriptions";

std::int64_t bytes_in(const PolicySet& blobs) {
  std::int64_t bytes = 0;
  for (const SharedBlob& blob : blobs) bytes += blob->ref.size;
  return bytes;
}

Pipeline pipeline_of(const JobSettings& settings) {
  const RolloutSettings& rollout = settings.rollout;
  const double envs = 1.0 * rollout.envs / rollout.lanes;
  Pipeline pipeline{rollout.lanes, rollout.lag + 1, rollout.max_tasks,
                    std::ceil(envs) / std::floor(envs)};
  // A gradient is a batch by itself. Pinned lanes are still shared out as one set.
  if (sends_gradients(settings) && !pins_lanes(settings)) std::swap(pipeline.lanes, pipeline.sets);
  return pipeline;
}

std::optional<std::int64_t> task_of(const Event& event) {
  if (const auto* started = std::get_if<wire::StartedT>(&event)) return started->task;
  if (const auto* result = std::get_if<wire::ResultT>(&event)) return result->task;
  return std::nullopt;
}

}  // namespace

RolloutDriver::RolloutDriver(std::string job, JobSettings settings, const Timing& timing,
                             Listeners listeners, RolloutUse use)
    : job_(std::move(job)),
      settings_(std::move(settings)),
      timing_(timing),
      listeners_(std::move(listeners)),
      use_(use) {
  settings_.rollout = planned_rollout(settings_);
  if (const auto gradients = settings_.algorithm->needs().worker_gradients) {
    async_.emplace(gradients->max_staleness);
  }
  if (const auto& source = settings_.env.source;
      source && source->sealed.size() > kLargestInlineSource) {
    source_ = make_blob(source->sealed);
  }
  const BoardSettings board{"rollouts", worker_requirements(settings_, capability::kRollout),
                            pipeline_of(settings_), job_};
  const auto accept = [this](const auto& result, const auto& times) {
    accept_rollout(result, times);
  };
  if (use_ == RolloutUse::training && pins_lanes(settings_)) {
    rollouts_ = std::make_unique<PinnedBoard>(board, timing, accept);
  } else {
    rollouts_ = std::make_unique<TaskBoard>(board, timing, accept);
  }
  if (settings_.evaluation.every == 0) return;
  // One at a time, so that evaluations never take more than one worker from training.
  evaluations_.emplace(BoardSettings{"evaluations",
                                     worker_requirements(settings_, capability::kEvaluation),
                                     {.max_tasks = 1},
                                     job_},
                       timing,
                       [this](const auto& result, const auto&) { accept_evaluation(result); });
}

PolicySet RolloutDriver::with_source(PolicySet blobs) const {
  if (source_) blobs.push_back(source_);
  return blobs;
}

Actions RolloutDriver::order_description(Time now) {
  description_.emplace(
      BoardSettings{
          kDescriptionQueue, worker_requirements(settings_, capability::kDescribe), {}, job_},
      timing_, [this](const auto& result, const auto& times) {
        if (evaluations_) evaluations_->time_start(result, times.taken);
        EnvSpec spec = decode_spec(result.payload);
        if (!spec.irreproducible.empty()) {
          spec.irreproducible = fmt::format("before training, {} on worker {}: {}", spec.id,
                                            result.worker_name, spec.irreproducible);
        }
        listeners_.description(std::move(spec));
      });
  Actions actions;
  description_->on(event::BrokerEmpty{}, now, actions);
  wire::DescriptionT request;
  request.env = environment_of(settings_.env, 0);
  request.seed = static_cast<std::uint64_t>(settings_.seed);
  request.repeats_episodes = use_ == RolloutUse::training && pins_lanes(settings_);
  description_->add({.id = kDescriptionId,
                     .kind = capability::kDescribe,
                     .blobs = with_source({}),
                     .payload = encode(std::move(request))},
                    now, actions);
  return actions;
}

Actions RolloutDriver::order_batch(const BatchOrder& order, Time now) {
  if (!delivered_.empty()) {
    rollouts_->time_update(seconds(now - std::max(delivered_.front(), ordered_)));
    delivered_.pop_front();
  }
  ordered_ = now;
  Actions actions;
  if (async_) {
    async_->renew(order);
    issue_due_lanes(now, actions);
    return actions;
  }
  const int lanes = settings_.rollout.lanes;
  batches_[order.batch] = {std::vector<Batch>(static_cast<std::size_t>(lanes)), lanes};
  for (int lane = 0; lane < lanes; ++lane) {
    const auto place = static_cast<std::size_t>(lane);
    const std::int64_t id = order.batch * lanes + lane;
    if (!order.requests.empty()) {
      add_rollout(id, order.policies, order.requests.at(place), {}, now, actions);
      continue;
    }
    const auto& [saved, history] = order.lane_states.at(place);
    add_rollout(id, order.policies,
                encode(rollout_request(settings_, order.batch, lane, saved, order.steps)), history,
                now, actions);
  }
  return actions;
}

void RolloutDriver::add_rollout(std::int64_t id, const PolicySet& policies, Bytes request,
                                LaneHistory history, Time now, Actions& actions) {
  PolicySet blobs = with_source(policies);
  // Each gradient is followed by new weights, which as a rule only its own lane gets.
  const bool carries =
      bytes_in(blobs) * (async_ ? 1 : settings_.rollout.lanes) <= kMaxCarriedInBatch;
  rollouts_->add(
      {id, capability::kRollout, std::move(blobs), carries, std::move(request), std::move(history)},
      now, actions);
}

void RolloutDriver::issue_due_lanes(Time now, Actions& actions) {
  for (auto& [turn, state] : async_->take_due()) {
    add_rollout(turn.turn * settings_.rollout.lanes + turn.lane, async_->policies(),
                encode(gradient_request(settings_, turn, std::move(state.saved))),
                std::move(state.history), now, actions);
  }
}

Actions RolloutDriver::order_evaluation(std::int64_t update, const PolicySet& policies, Time now) {
  Actions actions;
  if (!evaluations_) return actions;
  evaluations_->add({.id = kFirstEvaluationId + update,
                     .kind = capability::kEvaluation,
                     .blobs = with_source(policies),
                     .carries_blobs = true,
                     .payload = encode(evaluation_request(settings_, update))},
                    now, actions);
  return actions;
}

Actions RolloutDriver::on(const Event& event, Time now) {
  Actions actions;
  const std::optional<std::int64_t> task = task_of(event);
  if (!task || *task < kDescriptionId) rollouts_->on(event, now, actions);
  if (evaluations_ && (!task || *task >= kFirstEvaluationId)) evaluations_->on(event, now, actions);
  if (description_ && (!task || *task == kDescriptionId)) {
    description_->on(event, now, actions);
    if (!description_->waiting_since()) {
      description_.reset();
      actions.emplace_back(action::CloseQueue{kDescriptionQueue});
    }
  }
  deliver_batches(now);
  if (async_ && task) issue_due_lanes(now, actions);
  return actions;
}

Batch RolloutDriver::checked_fragment(const wire::ResultT& result, int lane) const {
  const RolloutSettings& rollout = settings_.rollout;
  auto sent = decode<wire::FragmentT>(result.payload);
  std::vector<Columns> gradients = async_ ? gradients_in(sent, forms_) : std::vector<Columns>();
  const bool is_warm_up = result.task < 0;
  Batch fragment = batch_of(std::move(sent), forms_,
                            is_warm_up ? LaneHistory() : rollouts_->order_of(result.task).history);
  fragment.provenances.front().machine = "worker " + result.worker_name;
  fragment.gradients = std::move(gradients);
  // A hosted environment may spend a step on a restart, and a collection's last task is short.
  const std::int64_t asked = std::int64_t{envs_in_lane(rollout, lane)} * rollout.steps;
  const std::int64_t least = is_hosted(settings_.env) || use_ == RolloutUse::collection ? 0 : asked;
  const bool is_cut = rollout.batch_mode == BatchMode::truncate_episodes;
  if (fragment.steps < least || fragment.steps > (is_cut ? asked : kMaxFragmentRows)) {
    throw FormatError(
        fmt::format("damaged fragment: it has {} rows for {} steps", fragment.steps, asked));
  }
  return fragment;
}

void RolloutDriver::accept_rollout(const wire::ResultT& result, const TaskTimes& times) {
  const int lanes = settings_.rollout.lanes;
  const auto lane = static_cast<int>((result.task % lanes + lanes) % lanes);
  Batch fragment = checked_fragment(result, lane);
  // A run that is resumed has had no description to tell.
  if (evaluations_) evaluations_->time_start(result, set_up_times_of(result, times).start);
  if (result.task < 0) return;
  fragment.times.queue = times.queue;
  fragment.times.transfer = times.transfer;
  if (async_) {
    if (auto batch = async_->accept(lane, std::move(fragment)))
      arrived_.push_back(std::move(*batch));
    return;
  }
  OpenBatch& batch = batches_.at(result.task / lanes);
  batch.lanes.at(static_cast<std::size_t>(lane)) = std::move(fragment);
  --batch.missing;
}

void RolloutDriver::accept_evaluation(const wire::ResultT& result) const {
  auto fragment = decode<wire::FragmentT>(result.payload);
  Episodes episodes = episodes_in(fragment);
  const EvaluationSettings& evaluation = settings_.evaluation;
  const int asked = evaluation.env.function.empty() ? evaluation.episodes : 0;
  if (std::ssize(episodes.returns) != asked) {
    throw FormatError(
        fmt::format("damaged fragment: it has {} episodes of {}", episodes.returns.size(), asked));
  }
  listeners_.evaluation({result.task - kFirstEvaluationId, std::move(episodes)});
}

void RolloutDriver::deliver_batches(Time now) {
  while (!batches_.empty() && batches_.begin()->second.missing == 0) {
    auto finished = batches_.extract(batches_.begin());
    arrived_.push_back(join_lanes(finished.key(), std::move(finished.mapped().lanes)));
  }
  for (Batch& batch : std::exchange(arrived_, {})) {
    delivered_.push_back(now);
    listeners_.batch(std::move(batch));
  }
}

DriverStatus RolloutDriver::status(Time now) const {
  if (description_) return board_status(*description_, job_, capability::kDescribe, timing_, now);
  DriverStatus status = board_status(*rollouts_, job_, capability::kRollout, timing_, now);
  // Rollouts that wait behind the job's own evaluation do not lack a place to run.
  if (evaluations_ &&
      (!rollouts_->waiting_since() || (status.blocked && evaluations_->has_running_task()))) {
    const DriverStatus other =
        board_status(*evaluations_, job_, capability::kEvaluation, timing_, now);
    // Evaluations that keep coming back have no reason to give, but the rollouts still wait.
    if (!other.waiting.empty() || !other.working.empty()) {
      status.waiting = other.waiting;
      status.working = other.working;
    }
    status.blocked = other.blocked;
  }
  if (async_ && !async_->advice().empty()) status.notes.push_back(async_->advice());
  if (use_ == RolloutUse::collection) return status;
  const RolloutSettings& rollout = settings_.rollout;
  const int at_once = rollout.lanes * (rollout.lag + 1);
  if (status.workers > at_once + (evaluations_ ? 1 : 0)) {
    // A worker whose heartbeat is late has no slots for the moment.
    const int lanes = std::max(status.workers, status.slots);
    status.notes.push_back(
        fmt::format("there are more workers than lanes: {} for at most {} at once; to use them in "
                    "a new run, raise "
                    "rollout.lanes to {}{}",
                    counted(status.workers, "worker"), counted(at_once, "rollout"), lanes,
                    lanes > rollout.envs ? ", and rollout.envs with it" : ""));
  }
  return status;
}

}  // namespace rollq
