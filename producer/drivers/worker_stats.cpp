#include "producer/drivers/worker_stats.h"

#include <algorithm>
#include <cmath>

#include "lib/broker/placement.h"

namespace rollq {
namespace {

constexpr std::size_t kTimesKept = 9;
/// Two workers are equally fast if their paces differ by less than this share, plus this many
/// times the scatter of a pace.
constexpr double kEqualPace = 0.04;
constexpr double kScatterMargin = 9;
/// The scatter of task times that is assumed until there are enough of them.
constexpr double kFirstScatter = 0.1;
constexpr std::size_t kEnoughTimes = 4;
/// Slower workers stay as long as a batch takes no more than this many times as long with them.
constexpr double kHarmlessDelay = 1.01;

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// How far a task's time typically is from its worker's pace, as a share of that.
double scatter_of(const std::vector<WorkerStats::Member*>& timed) {
  std::vector<double> shares;
  for (const WorkerStats::Member* member : timed) {
    for (const double time : member->times) shares.push_back(std::abs(time / *member->pace - 1));
    // One of them is the pace itself.
    const auto own = shares.end() - std::ssize(member->times);
    shares.erase(std::min_element(own, shares.end()));
  }
  return shares.size() < kEnoughTimes ? kFirstScatter : median_of(std::move(shares));
}

/// How many of `timed`, fastest first, finish batches soonest. It never parts equally fast ones.
std::size_t count_helpful(const std::vector<WorkerStats::Member*>& timed,
                          const Pipeline& pipeline) {
  const double scatter = scatter_of(timed);
  const auto is_slower = [&](const WorkerStats::Member& one, const WorkerStats::Member& other) {
    const double noise = scatter / std::sqrt(std::min(one.times.size(), other.times.size()));
    return *one.pace >
           *other.pace * pipeline.unevenness * (1 + kEqualPace + kScatterMargin * noise);
  };
  std::vector<double> paces;
  double best = INFINITY;
  std::size_t helpful = 0;
  for (std::size_t first = 0, end = 0; first < timed.size(); first = end) {
    for (; end < timed.size() && !is_slower(*timed[end], *timed[first]); ++end) {
      paces.insert(paces.end(), timed[end]->slots, *timed[end]->pace);
    }
    if (end - first == timed.size()) return end;
    const double period = seconds_per_batch(pipeline, paces);
    best = std::min(best, period);
    if (period <= kHarmlessDelay * best) helpful = end;
  }
  return helpful;
}

}  // namespace

WorkerStats::WorkerStats(wire::RequirementsT requirements, const Timing& timing)
    : requirements_(std::move(requirements)), timing_(timing) {}

void WorkerStats::see(const event::Fleet& fleet, Time now) {
  fleet_ = fleet;
  for (const wire::PresenceT& host : fleet.members) {
    const bool able = host.role == wire::Role::worker && can_run(requirements_, host);
    if (!able && !members_.contains(host.id)) continue;
    meet(host.id, host.name, now).slots = able ? slots_for(requirements_.demand, host) : 0;
  }
  for (auto& [id, member] : members_) {
    if (is_gone(id, now)) member.slots = 0;
  }
  // One that was only cut off for a while comes back to the same record.
  std::erase_if(members_, [&](const auto& entry) {
    return entry.second.slots == 0 && now - entry.second.heard > 6 * timing_.lease;
  });
}

void WorkerStats::note_start(const std::string& id) { members_[id].has_started = true; }

void WorkerStats::find_hanging(const std::string& job, double patience) {
  const auto is_stuck = [&](const auto& task) {
    return task->job == job && task->phase == "running" && task->steps == 0 &&
           task->seconds > patience;
  };
  for (auto& [id, member] : members_) member.hangs = false;
  for (const wire::PresenceT& host : fleet_.members) {
    const auto member = members_.find(host.id);
    if (member == members_.end() || member->second.pace || member->second.has_started) continue;
    member->second.hangs = std::ranges::any_of(host.activities, is_stuck);
  }
  // If all take that long, it is the environment that is slow to start.
  const bool has_relief = std::ranges::any_of(
      members_, [](const auto& entry) { return entry.second.is_trusted() && !entry.second.hangs; });
  any_hangs_ = false;
  for (auto& [id, member] : members_) any_hangs_ |= member.hangs &= has_relief;
}

WorkerStats::Member& WorkerStats::meet(const std::string& id, const std::string& name, Time now) {
  const auto [entry, is_new] = members_.try_emplace(id);
  Member& member = entry->second;
  if (is_new) {
    member.name = name;
    member.slots = 1;
  }
  member.heard = now;
  return member;
}

void WorkerStats::time(Member& member, double seconds) {
  member.times.push_back(std::max(seconds, 1e-9));
  if (member.times.size() > kTimesKept) member.times.erase(member.times.begin());
  member.pace = median_of(member.times);
  member.hangs = false;
}

void WorkerStats::forget_times(const std::string& id) {
  Member& member = members_.at(id);
  member.times.clear();
  member.pace.reset();
}

void WorkerStats::suspect(const std::string& id, Time now) {
  const auto entry = members_.find(id);
  if (entry == members_.end() || entry->second.pace || !usual_pace_) return;
  entry->second.late_since = entry->second.late_since.value_or(now);
}

void WorkerStats::judge(const Pipeline& pipeline, Time now) {
  std::vector<Member*> timed;
  for (auto& [id, member] : members_) {
    if (member.is_trusted() && member.pace) timed.push_back(&member);
  }
  // A newcomer can only be late beside others.
  for (auto& [id, member] : members_) {
    if (timed.empty() && !member.pace) member.late_since.reset();
  }
  std::ranges::stable_sort(timed, {}, [](const Member* member) { return *member->pace; });
  const std::size_t helpful = count_helpful(timed, pipeline);
  double slots = 0;
  double tasks_per_second = 0;
  for (Member* member : std::span(timed).first(helpful)) {
    member->late_since.reset();
    slots += member->slots;
    tasks_per_second += member->slots / *member->pace;
  }
  for (Member* member : std::span(timed).subspan(helpful)) {
    member->late_since = member->late_since.value_or(now);
  }
  usual_pace_ = helpful > 0 ? std::optional(slots / tasks_per_second) : std::nullopt;
}

const WorkerStats::Member* WorkerStats::find(const std::string& id) const {
  const auto member = members_.find(id);
  return member == members_.end() ? nullptr : &member->second;
}

bool WorkerStats::is_gone(const std::string& id, Time now) const {
  const Member* member = find(id);
  return member == nullptr || (fleet_.complete && now - member->heard > 2 * timing_.heartbeat());
}

Duration WorkerStats::slowest_round_trip() const {
  double slowest = 0;
  for (const wire::PresenceT& host : fleet_.members) {
    const Member* member = find(host.id);
    if (member == nullptr || !member->is_on_time()) continue;
    slowest = std::fmax(slowest, host.slowest_round_trip_seconds);
  }
  return from_seconds(std::min(slowest, seconds(timing_.lease)));
}

void WorkerStats::pardon(const std::string& id) {
  if (const auto member = members_.find(id); member != members_.end())
    member->second.failure.clear();
}

std::vector<std::string> WorkerStats::late() const {
  std::vector<std::string> ids;
  for (const auto& [id, member] : members_) {
    if (member.late_since && member.failure.empty()) ids.push_back(id);
  }
  return ids;
}

std::vector<std::string> WorkerStats::barred() const {
  std::vector<std::string> ids;
  for (const auto& [id, member] : members_) {
    if (member.late_since || member.hangs || !member.failure.empty()) ids.push_back(id);
  }
  return ids;
}

}  // namespace rollq
