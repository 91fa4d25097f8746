#include "producer/drivers/rollout_driver.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/broker/placement.h"
#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"
#include "lib/rollout/sampler.h"
#include "lib/tracking/requirements.h"
#include "lib/tracking/sampling_requests.h"
#include "producer/drivers/board_status.h"
#include "producer/drivers/pinned_board.h"

namespace rollq {
namespace {

/// Carrying the policy saves each task a round trip, and costs the learner a copy for each.
constexpr std::int64_t kMostCarriedInBatch = std::int64_t{384} << 10;

/// An evaluation's id is this plus its update; a rollout's is below it.
constexpr std::int64_t kFirstEvaluationId = std::int64_t{1} << 62;

constexpr std::int64_t kDescriptionId = kFirstEvaluationId - 1;
const std::string kDescriptionQueue = "descriptions";

std::int64_t bytes_in(const PolicySet& blobs) {
  std::int64_t bytes = 0;
  for (const SharedBlob& blob : blobs) bytes += blob->ref.size;
  return bytes;
}

Pipeline pipeline_of(const RolloutSettings& rollout) {
  const double envs = 1.0 * rollout.envs / rollout.lanes;
  return {rollout.lanes, rollout.lag + 1, rollout.max_tasks, std::ceil(envs) / std::floor(envs)};
}

std::optional<std::int64_t> task_of(const Event& event) {
  if (const auto* started = std::get_if<wire::StartedT>(&event)) return started->task;
  if (const auto* result = std::get_if<wire::ResultT>(&event)) return result->task;
  return std::nullopt;
}

}  // namespace

RolloutDriver::RolloutDriver(std::string job, JobSettings settings, const Timing& timing,
                             Listeners listeners)
    : job_(std::move(job)),
      settings_(std::move(settings)),
      timing_(timing),
      listeners_(std::move(listeners)) {
  if (const auto& source = settings_.env.source;
      source && source->sealed.size() > kLargestInlineSource) {
    source_ = make_blob(source->sealed);
  }
  const BoardSettings board{"rollouts", worker_requirements(settings_, capability::kRollout),
                            pipeline_of(settings_.rollout)};
  const auto accept = [this](const auto& result, const auto& times) {
    accept_rollout(result, times);
  };
  if (pins_lanes(settings_)) {
    rollouts_ = std::make_unique<PinnedBoard>(board, timing, accept);
  } else {
    rollouts_ = std::make_unique<TaskBoard>(board, timing, accept);
  }
  if (settings_.evaluation.every == 0) return;
  // One at a time, so that evaluations never take more than one worker from training.
  evaluations_.emplace(
      BoardSettings{
          "evaluations", worker_requirements(settings_, capability::kEvaluation), {.max_tasks = 1}},
      timing, [this](const auto& result, const auto&) { accept_evaluation(result); });
}

PolicySet RolloutDriver::with_source(PolicySet blobs) const {
  if (source_) blobs.push_back(source_);
  return blobs;
}

Actions RolloutDriver::order_description(Time now) {
  description_.emplace(
      BoardSettings{kDescriptionQueue, worker_requirements(settings_, capability::kDescribe)},
      timing_, [this](const auto& result, const auto&) {
        listeners_.description(decode_spec(result.payload));
      });
  Actions actions;
  description_->on(event::BrokerEmpty{}, now, actions);
  wire::DescriptionT request;
  request.env = environment_of(settings_.env, 0);
  request.seed = static_cast<std::uint64_t>(settings_.seed);
  description_->add({.id = kDescriptionId,
                     .kind = capability::kDescribe,
                     .blobs = with_source({}),
                     .payload = encode(std::move(request))},
                    now, actions);
  return actions;
}

Actions RolloutDriver::order_batch(const BatchOrder& order, Time now) {
  const RolloutSettings& rollout = settings_.rollout;
  batches_[order.batch] = {std::vector<Batch>(order.lane_states.size()), rollout.lanes};
  if (!delivered_.empty()) {
    rollouts_->time_update(seconds(now - std::max(delivered_.front(), ordered_)));
    delivered_.pop_front();
  }
  ordered_ = now;
  Actions actions;
  const bool carries = bytes_in(with_source(order.policies)) * rollout.lanes <= kMostCarriedInBatch;
  for (int lane = 0; lane < rollout.lanes; ++lane) {
    const Bytes& state = order.lane_states.at(static_cast<std::size_t>(lane));
    rollouts_->add({.id = order.batch * rollout.lanes + lane,
                    .kind = capability::kRollout,
                    .blobs = with_source(order.policies),
                    .carries_blobs = carries,
                    .payload = encode(rollout_request(settings_, order.batch, lane, state))},
                   now, actions);
  }
  return actions;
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
  return actions;
}

void RolloutDriver::accept_rollout(const wire::ResultT& result, const TaskTimes& times) {
  const RolloutSettings& rollout = settings_.rollout;
  const auto lane = static_cast<int>((result.task % rollout.lanes + rollout.lanes) % rollout.lanes);
  Batch fragment = batch_of(decode<wire::FragmentT>(result.payload), forms_);
  // A hosted environment may spend a step on a restart.
  const std::int64_t asked = std::int64_t{envs_in_lane(rollout, lane)} * rollout.steps;
  const std::int64_t least = is_hosted(settings_.env) ? 0 : asked;
  const bool is_cut = rollout.batch_mode == BatchMode::truncate_episodes;
  if (fragment.steps < least || fragment.steps > (is_cut ? asked : kMaxFragmentRows)) {
    throw FormatError(
        fmt::format("damaged fragment: it has {} rows for {} steps", fragment.steps, asked));
  }
  if (result.task < 0) return;
  fragment.times.queue = times.queue;
  fragment.times.transfer = times.transfer;
  OpenBatch& batch = batches_.at(result.task / rollout.lanes);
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
    delivered_.push_back(now);
    listeners_.batch(join_lanes(finished.key(), std::move(finished.mapped().lanes)));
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
    if (!other.waiting.empty()) status.waiting = other.waiting;
    status.blocked = other.blocked;
  }
  const RolloutSettings& rollout = settings_.rollout;
  const int at_once = rollout.lanes * (rollout.lag + 1);
  if (status.workers > at_once + (evaluations_ ? 1 : 0)) {
    status.notes.push_back(fmt::format(
        "there are more workers than lanes: {} for at most {} at once; to use them, raise "
        "rollout.lanes to {}{}",
        counted(status.workers, "worker"), counted(at_once, "rollout"), status.slots,
        status.slots > rollout.envs ? ", and rollout.envs with it" : ""));
  }
  return status;
}

}  // namespace rollq
