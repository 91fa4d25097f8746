// Brings a pinned lane's environments to a state that another group reached, by resetting each with
// its episode's seed and repeating its actions.
#pragma once

#include <functional>

#include "lib/rollout/general_lane.h"
#include "lib/rollout/lane_history.h"

namespace rollq {

/// Told after each step of the group. It may throw to abandon the work.
using OnRebuild = std::function<void(std::int64_t steps, std::int64_t total)>;

/// False if its episodes would not follow from their seeds, so that a history is of no use.
inline bool keeps_history(const EnvSpec& spec) { return !spec.seeds_itself && !spec.idles; }

/// Why the environments cannot be rebuilt to `wanted`, or empty if that can be tried.
std::string why_no_rebuild(const EnvSpec& spec, const std::optional<LaneMarks>& wanted,
                           const LaneHistory& history);

/// `reached` are the marks of the group as it is, if it has played this lane before. Then it only
/// catches up. Returns how the result differs from `wanted`, or nothing if it does not. The group
/// is left with the parameters and normalizers of the last part.
std::string rebuild(LiveGroup& live, const LanePlace& place, const LaneMarks& wanted,
                    const LaneHistory& history, const std::optional<LaneMarks>& reached,
                    const OnRebuild& on_step);

}  // namespace rollq
