#include "producer/drivers/async_lanes.h"

#include <fmt/format.h>

namespace rollq {
namespace {

constexpr double kAnswersInShare = 100;
constexpr double kWastefulShare = 0.25;

}  // namespace

void AsyncLanes::renew(const BatchOrder& order) {
  if (lanes_.empty()) {
    for (const LaneState& state : order.lane_states) lanes_.push_back({state});
    next_batch_ = order.batch;
  }
  policies_ = order.policies;
  updates_ = order.batch;
  steps_ = order.steps;
}

std::vector<AsyncLanes::Due> AsyncLanes::take_due() {
  std::vector<Due> due;
  for (int index = 0; index < std::ssize(lanes_); ++index) {
    Lane& lane = lanes_[index];
    if (lane.version || updates_ < lane.rests_until) continue;
    lane.version = updates_;
    due.push_back({{index, lane.turns++, updates_, steps_}, lane.state});
  }
  return due;
}

std::optional<Batch> AsyncLanes::accept(int index, Batch fragment) {
  Lane& lane = lanes_.at(static_cast<std::size_t>(index));
  const std::int64_t staleness = next_batch_ - std::exchange(lane.version, std::nullopt).value();
  const bool is_stale = staleness > max_staleness_;
  lane.state = fragment.lane_states.front();
  lane.rests_until = is_stale ? next_batch_ : next_batch_ + 1;
  dropped_share_ += ((is_stale ? 1 : 0) - dropped_share_) / kAnswersInShare;

  std::vector<Columns> gradients = std::exchange(fragment.gradients, {});
  const auto dropped = static_cast<double>(dropped_.size());
  dropped_.push_back(std::move(fragment));
  if (is_stale) return std::nullopt;

  Batch batch = join_lanes(next_batch_++, std::exchange(dropped_, {}));
  batch.gradients = std::move(gradients);
  batch.lane_states.clear();
  for (const Lane& each : lanes_) batch.lane_states.push_back(each.state);
  batch.metrics = {{"staleness", static_cast<double>(staleness)}, {"dropped", dropped}};
  return batch;
}

std::string AsyncLanes::advice() const {
  if (dropped_share_ < kWastefulShare) return "";
  return fmt::format(
      "{:.0f}% of the latest gradients were dropped as stale; raise train.max_staleness (now {}), "
      "or start a new run with fewer lanes than these {}",
      100 * dropped_share_, max_staleness_, lanes_.size());
}

}  // namespace rollq
