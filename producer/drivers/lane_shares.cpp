#include "producer/drivers/lane_shares.h"

#include <algorithm>
#include <cmath>

namespace rollq {
namespace {

/// A move costs a rebuild, so one that leads away from even shares must gain this factor.
constexpr double kUnevenGain = 1.3;
/// A pace from fewer tasks than this may be a cold start's.
constexpr std::size_t kTasksForPace = 2;
constexpr std::size_t kTasksForUnevenMove = 5;

bool is_timed(const WorkerStats::Member& member) { return member.times.size() >= kTasksForPace; }

}  // namespace

LaneShares::LaneShares(const WorkerStats& worker_stats, const Pipeline& pipeline)
    : worker_stats_(worker_stats),
      pipeline_(pipeline),
      owners_(static_cast<std::size_t>(pipeline.lanes * pipeline.sets)) {}

int LaneShares::held_by(const std::string& worker) const {
  const auto held = held_.find(worker);
  return held == held_.end() ? 0 : held->second;
}

int LaneShares::held_in_set(const std::string& worker, std::size_t lane) const {
  const auto first = owners_.begin() + static_cast<int>(lane) / pipeline_.lanes * pipeline_.lanes;
  return static_cast<int>(std::count(first, first + pipeline_.lanes, worker));
}

int LaneShares::slots_in_use() const {
  int slots = 0;
  for (const auto& [id, member] : worker_stats_.members())
    slots += std::min(member.slots, held_by(id));
  return slots;
}

int LaneShares::take_from(const std::string& worker) {
  std::ranges::replace(owners_, worker, std::string());
  const int held = held_by(worker);
  held_.erase(worker);
  return held;
}

std::optional<double> LaneShares::best_pace() const {
  std::optional<double> best;
  for (const auto& [id, member] : worker_stats_.members()) {
    if (member.is_trusted() && member.pace && (!best || member.pace < best)) best = member.pace;
  }
  return best;
}

double LaneShares::turn_seconds(const WorkerStats::Member& member, int lanes) const {
  const double pace = member.pace.value_or(1);
  const double working = std::ceil(1.0 * lanes / member.slots) * pace;
  // With a lag, a lane's next task waits for the update that its last one fed.
  return pipeline_.sets > 1 && member.pace ? std::max(working, pace + pipeline_.update_seconds)
                                           : working;
}

bool LaneShares::is_worth_moving(std::size_t lane, const std::string& to) const {
  const std::string& from = owners_[lane];
  const WorkerStats::Member& giver = *worker_stats_.find(from);
  const WorkerStats::Member& taker = *worker_stats_.find(to);
  if (!is_timed(giver) || !is_timed(taker)) return false;
  const int kept = held_by(from);
  const int taken = held_by(to) + 1;
  const bool evens_out = taken * giver.slots < kept * taker.slots;
  if (!evens_out && giver.times.size() < kTasksForUnevenMove) return false;
  const double gain = turn_seconds(giver, kept) / turn_seconds(taker, taken);
  if (gain <= (evens_out ? 1 : kUnevenGain * pipeline_.unevenness)) return false;
  // Each batch is to be spread too, and not only the sum of them.
  const int in_set = held_in_set(to, lane);
  return in_set == 0 || (in_set + 0.5) * *taker.pace / taker.slots <
                            held_in_set(from, lane) * *giver.pace / giver.slots;
}

void LaneShares::place(std::size_t lane) {
  std::string& owner = owners_[lane];
  // Once some have answered, one that has not may be frozen, and must warm up first.
  const bool needs_pace = !owner.empty() || best_pace().has_value();
  const std::string* best = nullptr;
  std::pair<double, int> best_cost;
  for (const auto& [id, member] : worker_stats_.members()) {
    if (!member.is_trusted() || id == owner || (needs_pace && !member.pace)) continue;
    const std::pair cost(turn_seconds(member, held_by(id) + 1), held_by(id));
    if (best != nullptr && cost >= best_cost) continue;
    best = &id;
    best_cost = cost;
  }
  if (best == nullptr || (!owner.empty() && !is_worth_moving(lane, *best))) return;
  if (!owner.empty()) --held_[owner];
  owner = *best;
  ++held_[owner];
}

}  // namespace rollq
