#include "lib/rollout/segment_log.h"

#include <algorithm>
#include <numeric>

namespace rollq {
namespace {

/// Larger observations are images or one-hot codes as a rule, and shrink a great deal.
constexpr std::size_t kSmallestPackedFrame = 256;
/// It spares a column of small rows its first few moves.
constexpr std::size_t kFirstLogBytes = 128;

template <class T>
void extend(Bytes& log, std::span<const T> items) {
  if (log.empty() && !items.empty()) log.reserve(kFirstLogBytes);
  const auto* first = reinterpret_cast<const std::uint8_t*>(items.data());
  log.insert(log.end(), first, first + items.size_bytes());
}

FlatSpace row_of_size(std::size_t size, DType dtype) {
  return {.dtype = dtype, .shape = {static_cast<std::int64_t>(size)}};
}

}  // namespace

SegmentLog::SegmentLog(Seat seat, const MemoryForm& memory, std::int32_t policy,
                       bool has_final_masks)
    : seat_(std::move(seat)),
      memory_(memory),
      policy_(policy),
      has_final_masks_(has_final_masks),
      frame_bytes_(seat_.observation.size() * size_of(seat_.observation.dtype)) {}

SegmentLog::ColumnParts& SegmentLog::strand_at(const SeatPlace& place) {
  if (place.seat >= found_.size()) found_.resize(place.seat + 1);
  std::vector<ColumnParts*>& of_seat = found_[place.seat];
  if (place.env >= of_seat.size()) of_seat.resize(place.env + 1);
  if (of_seat[place.env] == nullptr) of_seat[place.env] = &strands_[place];
  return *of_seat[place.env];
}

void SegmentLog::add(const SeatPlace& place, const ClosedDecision& decision) {
  ColumnParts& strand = strand_at(place);
  const ByteView earlier = decision.frames.first(decision.frames.size() - frame_bytes_);
  if (strand.open_rows == 0) extend(strand.earlier_frames, earlier);
  if (memory_.size > 0 && strand.open_rows % memory_.sequence == 0) {
    extend(strand.memories, decision.memory.first(memory_.size));
  }
  extend(strand.observations, decision.frames.last(frame_bytes_));
  extend(strand.actions, decision.action);
  extend(strand.masks, decision.mask);
  extend(strand.log_probs, std::span(&decision.log_prob, 1));
  extend(strand.rewards, std::span(&decision.reward, 1));
  if (const auto& unscaled = decision.unscaled_reward) {
    extend(strand.unscaled_rewards, std::span(&*unscaled, 1));
  }
  ++strand.open_rows;
  bytes_ += frame_bytes_ + decision.action.size() + decision.mask.size();
}

void SegmentLog::end_segment(const SeatPlace& place, std::int64_t episode, SegmentEnd ending,
                             ByteView next_frame, ByteView next_mask) {
  ColumnParts& strand = strand_at(place);
  if (strand.open_rows == 0) return;
  strand.segments.push_back({std::exchange(strand.open_rows, 0), episode, ending});
  if (ending == SegmentEnd::terminated) return;
  extend(strand.finals, next_frame);
  extend(strand.final_masks, next_mask);
}

Column SegmentLog::joined(Bytes ColumnParts::* part, const FlatSpace& space, Codec codec) const {
  std::size_t size = 0;
  for (const auto& [place, strand] : strands_) size += (strand.*part).size();
  const std::size_t row_bytes = std::accumulate(space.shape.begin(), space.shape.end(),
                                                size_of(space.dtype), std::multiplies());
  Column column(space.dtype, space.column_shape(size / row_bytes), codec);
  auto next = column.bytes().begin();
  for (const auto& [place, strand] : strands_) next = std::ranges::copy(strand.*part, next).out;
  return column;
}

Columns SegmentLog::rows() const {
  if (bytes_ == 0) return {};
  const Codec packed = seat_.pixels_among_floats() > 0 ? Codec::narrow : Codec::zstd;
  const Codec frames = frame_bytes_ < kSmallestPackedFrame ? Codec::raw : packed;
  const FlatSpace number;
  Columns columns;
  columns.set(row::kObservation, joined(&ColumnParts::observations, seat_.observation, frames));
  columns.set(row::kAction, joined(&ColumnParts::actions, seat_.action));
  columns.set(row::kLogProb, joined(&ColumnParts::log_probs, number));
  columns.set(row::kReward, joined(&ColumnParts::rewards, number));
  add_segment_columns(columns);
  columns.set(row::kFinalObservation, joined(&ColumnParts::finals, seat_.observation, frames));
  if (seat_.masked) {
    const FlatSpace mask = row_of_size(seat_.action.mask_size(), DType::u8);
    columns.set(row::kMask, joined(&ColumnParts::masks, mask, Codec::zstd));
    if (has_final_masks_) columns.set(row::kFinalMask, joined(&ColumnParts::final_masks, mask));
  }
  if (Column unscaled = joined(&ColumnParts::unscaled_rewards, number); unscaled.size() > 0) {
    columns.set(row::kUnscaledReward, std::move(unscaled));
  }
  if (seat_.frame_stack > 1) {
    columns.set(row::kEarlierFrames,
                joined(&ColumnParts::earlier_frames, seat_.observation, frames));
  }
  if (memory_.size > 0) {
    columns.set(row::kMemory,
                joined(&ColumnParts::memories, row_of_size(memory_.size, DType::f32)));
  }
  return columns;
}

void SegmentLog::add_segment_columns(Columns& columns) const {
  const Shape shape = columns.at(row::kReward).shape();
  const auto episode = columns.add<std::int64_t>(row::kEpisode, shape, Codec::runs);
  const auto agent = columns.add<std::int32_t>(row::kAgent, shape, Codec::runs);
  std::ranges::fill(columns.add<std::int32_t>(row::kPolicy, shape, Codec::runs), policy_);
  const auto terminated = columns.add<std::uint8_t>(row::kTerminated, shape, Codec::runs);
  const auto truncated = columns.add<std::uint8_t>(row::kTruncated, shape, Codec::runs);
  const auto cut = columns.add<std::uint8_t>(row::kCut, shape, Codec::runs);
  std::size_t end = 0;
  for (const auto& [place, strand] : strands_) {
    for (const Segment& segment : strand.segments) {
      std::ranges::fill(episode.subspan(end, segment.rows), segment.episode);
      std::ranges::fill(agent.subspan(end, segment.rows), static_cast<std::int32_t>(place.seat));
      end += segment.rows;
      terminated[end - 1] = segment.ending == SegmentEnd::terminated;
      truncated[end - 1] = segment.ending == SegmentEnd::truncated;
      cut[end - 1] = segment.ending == SegmentEnd::cut;
    }
  }
}

}  // namespace rollq
