// The latest rollouts of a pinned lane, from which a worker can rebuild its environments.
#pragma once

#include <memory>
#include <vector>

#include "lib/core/bytes.h"

namespace rollq {

/// Encoded HistoryParts, oldest first. Copies share them.
class LaneHistory {
 public:
  LaneHistory() = default;

  /// From what `append_to` wrote. Throws FormatError if the sizes do not add up.
  LaneHistory(ByteView joined, std::span<const std::int64_t> sizes);

  /// Adds `part`, and keeps the newest `needed`. Throws FormatError if there are fewer.
  void extend(Bytes part, std::int64_t needed);

  void append_to(Bytes& joined, std::vector<std::int64_t>& sizes) const;

  std::int64_t size() const { return std::ssize(parts_); }
  const Bytes& part(std::int64_t index) const { return *parts_.at(index); }

 private:
  std::vector<std::shared_ptr<const Bytes>> parts_;
};

/// All that a lane's next rollout follows from. It is empty for a new lane.
struct LaneState {
  /// What its last fragment had as `lane_state`.
  Bytes saved;
  LaneHistory history;
};

/// Why a worker hands back a pinned lane's task that came without the lane's history.
inline constexpr const char* kLaneIsNotHere = "it needs the lane's history to rebuild it";

}  // namespace rollq
