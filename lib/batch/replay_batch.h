// A batch in the form that replay keeps and stores: one entry for each frame, and no frame twice.
//
// An entry is a decision with its observation, or a frame alone: the final observation of a
// truncated episode, or an earlier frame of a stack that no other entry has.
#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "lib/core/columns.h"
#include "lib/env/env_group.h"

namespace rollq {

/// An episode and one of its agents.
using AgentKey = std::pair<std::int64_t, std::int64_t>;

/// It has row::kObservation, kAction, kReward and, for a masked seat, kMask for each entry, and:
namespace replay_batch {
/// u8[entries], of the bits below.
constexpr std::string_view kRole = "role";
/// i64[any, 2]: an AgentKey for each kResumes and each kPauses, in their order.
constexpr std::string_view kKeys = "keys";
/// i32[any], where images lie among floats: row::kObservation is then narrow rows of this layout.
constexpr std::string_view kLayout = "layout";

constexpr std::uint8_t kDecides = 1;
/// No entry comes before it, so its frame stands in for earlier ones.
constexpr std::uint8_t kOpens = 2;
/// It follows the entry of an earlier batch that paused under the same key.
constexpr std::uint8_t kResumes = 4;
constexpr std::uint8_t kPauses = 8;
constexpr std::uint8_t kTerminates = 16;
}  // namespace replay_batch

/// Whether an earlier batch that is still at hand left this agent's episode unfinished.
using IsPaused = std::function<bool(const AgentKey&)>;

/// Packs a batch of rows that passed check_rows. With `is_paused` a cut segment pauses, and a later
/// batch has its final observation. Without, it ends as a truncated one does.
Columns replay_batch_of(const Columns& rows, const Seat& seat, const IsPaused& is_paused = {});

/// For a stored one. Throws FormatError unless it is of this seat.
void check_replay_batch(const Columns& batch, const Seat& seat);

}  // namespace rollq
