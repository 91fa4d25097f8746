// The bookkeeping of which parts of a replay the broker holds.
#pragma once

#include <set>

#include "lib/run/replay_segments.h"

namespace rollq {

/// Knows which segments of a job's replay are stored and which checkpoints name them, so that each
/// batch is written once and a segment goes with the last checkpoint that needs it. It does no I/O.
class ReplayLedger {
 public:
  /// Stores a segment; false to give up.
  using Put = std::function<bool(const ReplaySegment&, ByteView content)>;

  /// A stored checkpoint under its hash, each after the older ones.
  void add_checkpoint(const std::string& hash, const Checkpoint& checkpoint);

  /// Puts the batches that no segment has yet, and returns the checkpoint with the sections that
  /// name its segments; nothing if `put` gave up. It must be no older than the last.
  std::optional<Checkpoint> store_replays(Checkpoint checkpoint, const Put& put);

  /// Forgets all other checkpoints, and returns the hashes of the segments that are then of no use.
  std::vector<std::string> keep_only(const std::set<std::string>& checkpoints);

 private:
  std::set<std::string> stored_;
  /// What the next checkpoint starts from.
  SegmentLists newest_;
  std::map<std::string, std::vector<ReplaySegment>> named_by_;
};

}  // namespace rollq
