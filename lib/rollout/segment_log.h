// Collects one policy's decisions from any seats, each once its outcome is known, and lays them out
// as rows.h says: environment by environment, and seat by seat within one.
#pragma once

#include <map>
#include <optional>

#include "lib/batch/recorder.h"
#include "lib/batch/rows.h"

namespace rollq {

/// One seat of one of a lane's environments.
struct SeatPlace {
  std::uint32_t env = 0;
  std::uint32_t seat = 0;

  auto operator<=>(const SeatPlace&) const = default;
};

struct ClosedDecision {
  /// The observation with the frames before it, oldest first.
  ByteView frames;
  ByteView action;
  ByteView mask;
  /// What the policy remembered before it. It may be longer than the policy's memory.
  std::span<const float> memory;
  float log_prob = 0;
  float reward = 0;
  /// For all of a log's decisions, or for none.
  std::optional<float> unscaled_reward;
};

class SegmentLog {
 public:
  /// `policy` is what goes into row::kPolicy.
  SegmentLog(Seat seat, const MemoryForm& memory, std::int32_t policy, bool has_final_masks);
  SegmentLog(const SegmentLog&) = delete;
  SegmentLog& operator=(const SegmentLog&) = delete;

  void add(const SeatPlace& place, const ClosedDecision& decision);

  /// Closes the place's segment at its latest row, if it has an open one.
  void end_segment(const SeatPlace& place, std::int64_t episode, SegmentEnd ending,
                   ByteView next_frame, ByteView next_mask);

  std::size_t bytes() const { return bytes_; }

  /// Every segment must have been closed. Empty if there is no row.
  Columns rows() const;

 private:
  struct Segment {
    std::size_t rows;
    std::int64_t episode;
    SegmentEnd ending;
  };

  /// The parts of each column that come from one place.
  struct ColumnParts {
    Bytes observations, actions, log_probs, rewards, finals, masks, earlier_frames, memories;
    Bytes final_masks, unscaled_rewards;
    std::vector<Segment> segments;
    std::size_t open_rows = 0;
  };

  ColumnParts& strand_at(const SeatPlace& place);
  Column joined(Bytes ColumnParts::* part, const FlatSpace& space, Codec codec = Codec::raw) const;
  void add_segment_columns(Columns& columns) const;

  Seat seat_;
  MemoryForm memory_;
  std::int32_t policy_;
  bool has_final_masks_;
  std::size_t frame_bytes_;
  std::map<SeatPlace, ColumnParts> strands_;
  /// By seat and environment, since a search of a large map takes longer than a row.
  std::vector<std::vector<ColumnParts*>> found_;
  std::size_t bytes_ = 0;
};

}  // namespace rollq
