#include "learner/replay_ledger.h"

namespace rollq {

void ReplayLedger::add_checkpoint(const std::string& hash, const Checkpoint& checkpoint) {
  newest_ = segment_lists_in(checkpoint);
  named_by_[hash] = segments_named_in(checkpoint);
  for (const ReplaySegment& segment : named_by_[hash]) stored_.insert(segment.hash);
}

std::optional<Checkpoint> ReplayLedger::store_replays(Checkpoint checkpoint, const Put& put) {
  for (const auto& [policy, replay] : checkpoint.replays) {
    std::vector<ReplaySegment>& segments = newest_[policy];
    const std::int64_t first = replay.first_batch;
    std::erase_if(segments, [&](const auto& segment) { return segment.end_batch <= first; });
    std::int64_t next = segments.empty() ? first : segments.back().end_batch;
    while (next < first + std::ssize(replay.batches)) {
      const auto [segment, content] = next_segment(replay, next);
      if (!put(segment, content)) return std::nullopt;
      stored_.insert(segment.hash);
      segments.push_back(segment);
      next = segment.end_batch;
    }
    name_segments(checkpoint, policy, segments);
  }
  return checkpoint;
}

std::vector<std::string> ReplayLedger::keep_only(const std::set<std::string>& checkpoints) {
  std::erase_if(named_by_, [&](const auto& named) { return !checkpoints.contains(named.first); });
  std::set<std::string> unused = stored_;
  for (const SegmentLists* lists : {&named_by_, &newest_}) {
    for (const auto& [name, segments] : *lists) {
      for (const ReplaySegment& segment : segments) unused.erase(segment.hash);
    }
  }
  for (const std::string& hash : unused) stored_.erase(hash);
  return {unused.begin(), unused.end()};
}

}  // namespace rollq
