// The columns of a fragment or batch. A row is one agent's decision.
//
// Rows come in segments: consecutive decisions of one agent in one episode. A segment's last row
// has exactly one of terminated, truncated and cut set; other rows have none, and their next
// observation is the next row's.
#pragma once

#include <string_view>

#include "lib/core/columns.h"
#include "lib/env/env_group.h"

namespace rollq {

namespace row {
/// Unfiltered.
constexpr std::string_view kObservation = "observation";
/// As the policy drew it: i32[n], or f32[n, size] before clipping and scaling.
constexpr std::string_view kAction = "action";
/// f32[n], under the policy that acted.
constexpr std::string_view kLogProb = "log_prob";
/// f32[n]
constexpr std::string_view kReward = "reward";
/// i64[n]: the environment's number in the job times 2^40, plus its count of earlier episodes.
constexpr std::string_view kEpisode = "episode";
/// i32[n]: the seat, and the policy's place among the task's.
constexpr std::string_view kAgent = "agent";
constexpr std::string_view kPolicy = "policy";
/// u8[n]: the episode ended by its rules; a time limit ended it; it goes on in a later fragment.
constexpr std::string_view kTerminated = "terminated";
constexpr std::string_view kTruncated = "truncated";
constexpr std::string_view kCut = "cut";
/// One for each truncated or cut row, in their order: the observation that followed it.
constexpr std::string_view kFinalObservation = "final_observation";

/// Only for a masked seat. u8[n, choices], 1 where legal.
constexpr std::string_view kMask = "mask";
/// The action mask for each row of kFinalObservation. It may be absent, or allow nothing.
constexpr std::string_view kFinalMask = "final_mask";
/// Only where frames are stacked; each observation is then the newest frame alone. For each
/// segment, the frame_stack - 1 frames before its first row, oldest first.
constexpr std::string_view kEarlierFrames = "earlier_frames";
/// Only for a recurrent policy. f32[starts, size]: what it remembered before each segment's first
/// row, and before every `sequence`-th row from there.
constexpr std::string_view kMemory = "memory";

/// Only in rows for a log, where the environment scales its rewards. f32[n]: kReward before that.
constexpr std::string_view kUnscaledReward = "unscaled_reward";

/// The low bits of kEpisode, which count one environment's episodes.
constexpr int kEpisodeCountBits = 40;
}  // namespace row

/// What row::kMemory holds for a policy. All zeros if it has no memory.
struct MemoryForm {
  std::size_t size = 0;
  std::size_t sequence = 0;
};

/// For rows from another process. Throws FormatError, naming the column, unless there is a row, all
/// of the above holds for this seat, choices are in range and numbers are finite.
void check_rows(const Columns& rows, const Seat& seat, const MemoryForm& memory = {});

}  // namespace rollq
