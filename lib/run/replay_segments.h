// How replay is stored. Its batches go once into segments, which never change and are named by
// their hashes. A checkpoint has a section for each replay, with its state and the list of its
// segments.
#pragma once

#include <functional>
#include <span>

#include "lib/job/checkpoint.h"

namespace rollq {

struct ReplaySegment {
  std::string hash;
  std::int64_t size = 0;
  /// It holds the batches from `first_batch` to `end_batch` - 1.
  std::int64_t first_batch = 0;
  std::int64_t end_batch = 0;
};

/// For each policy, its segments in order.
using SegmentLists = std::map<std::string, std::vector<ReplaySegment>>;

/// A segment of the batches from `first_batch` on, as many as make a good size, and its content.
std::pair<ReplaySegment, Bytes> next_segment(const SavedReplay& replay, std::int64_t first_batch);

/// Adds the section of the policy's replay. `segments` hold at least all its batches.
void name_segments(Checkpoint& checkpoint, const std::string& policy,
                   std::span<const ReplaySegment> segments);

/// Both functions throw FormatError.
SegmentLists segment_lists_in(const Checkpoint& checkpoint);
std::vector<ReplaySegment> segments_named_in(const Checkpoint& checkpoint);

/// Fills the checkpoint's `replays` from its sections. `fetch` gives a segment's content, checked
/// against its hash. Throws FormatError, also for any Error of `fetch`.
void load_replays(Checkpoint& checkpoint, const std::function<Bytes(const ReplaySegment&)>& fetch);

/// Throws InputError, saying what to do, if the checkpoint has none for this policy.
const SavedReplay& replay_in(const Checkpoint& checkpoint, const std::string& policy);

}  // namespace rollq
