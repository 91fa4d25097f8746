#include "lib/batch/replay_batch.h"

#include <algorithm>

#include "lib/batch/returns.h"
#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/narrow_rows.h"

namespace rollq {
namespace {

/// Larger frames are images or one-hot codes as a rule, and shrink a great deal when stored.
constexpr std::size_t kSmallestShrinkingFrame = 256;

ByteView row_bytes(const Column& column, std::size_t index) {
  const std::size_t size = column.bytes().size() / column.rows();
  return column.bytes().subspan(index * size, size);
}

Shape masks_shape(const Seat& seat, std::size_t entries) {
  return {static_cast<std::int64_t>(entries), static_cast<std::int64_t>(seat.action.mask_size())};
}

class BatchPacker {
 public:
  BatchPacker(const Columns& rows, const Seat& seat, const IsPaused& is_paused)
      : rows_(rows), seat_(seat), is_paused_(is_paused) {}

  void add(const RowSegment& segment);
  Columns finish() const;

 private:
  /// An empty action is zeros, and an empty mask allows all.
  struct Entry {
    ByteView frame;
    ByteView action;
    ByteView mask;
    float reward = 0;
    std::uint8_t role = 0;
  };

  void add_earlier_frames(std::size_t first_earlier, ByteView first_frame);
  void add_decisions(const RowSegment& segment);
  void add_final(std::size_t index);
  void mark(Entry& entry, std::uint8_t role, const AgentKey& key);

  const Columns& rows_;
  const Seat& seat_;
  const IsPaused& is_paused_;
  std::vector<Entry> entries_;
  std::vector<std::int64_t> keys_;
  std::size_t segments_ = 0;
  std::size_t finals_ = 0;
};

void BatchPacker::add(const RowSegment& segment) {
  const AgentKey key(rows_.get<std::int64_t>(row::kEpisode)[segment.begin],
                     rows_.get<std::int32_t>(row::kAgent)[segment.begin]);
  const std::size_t first = entries_.size();
  const std::size_t first_earlier = segments_++ * (seat_.frame_stack - 1);
  if (is_paused_ && is_paused_(key)) {
    add_decisions(segment);
    mark(entries_[first], replay_batch::kResumes, key);
  } else {
    add_earlier_frames(first_earlier, row_bytes(rows_.at(row::kObservation), segment.begin));
    add_decisions(segment);
    entries_[first].role |= replay_batch::kOpens;
  }
  if (segment.ending == SegmentEnd::terminated) {
    entries_.back().role |= replay_batch::kTerminates;
    return;
  }
  const std::size_t final_index = finals_++;
  if (is_paused_ && segment.ending == SegmentEnd::cut) {
    mark(entries_.back(), replay_batch::kPauses, key);
  } else {
    add_final(final_index);
  }
}

void BatchPacker::add_earlier_frames(std::size_t first_earlier, ByteView first_frame) {
  std::vector<Entry> earlier(seat_.frame_stack - 1);
  for (std::size_t i = 0; i < earlier.size(); ++i) {
    earlier[i].frame = row_bytes(rows_.at(row::kEarlierFrames), first_earlier + i);
  }
  const auto stands_in = [&](const Entry& entry) {
    return std::ranges::equal(entry.frame, first_frame);
  };
  if (std::ranges::all_of(earlier, stands_in)) return;
  entries_.insert(entries_.end(), earlier.begin(), earlier.end());
}

void BatchPacker::add_decisions(const RowSegment& segment) {
  const Column& observations = rows_.at(row::kObservation);
  const Column& actions = rows_.at(row::kAction);
  const Column* masks = rows_.find(row::kMask);
  const auto rewards = rows_.get<float>(row::kReward);
  for (std::size_t t = segment.begin; t < segment.end; ++t) {
    entries_.push_back({row_bytes(observations, t), row_bytes(actions, t),
                        masks == nullptr ? ByteView() : row_bytes(*masks, t), rewards[t],
                        replay_batch::kDecides});
  }
}

void BatchPacker::add_final(std::size_t index) {
  Entry entry{.frame = row_bytes(rows_.at(row::kFinalObservation), index)};
  if (const Column* masks = rows_.find(row::kFinalMask)) {
    const ByteView mask = row_bytes(*masks, index);
    if (std::ranges::any_of(mask, std::identity())) entry.mask = mask;
  }
  entries_.push_back(entry);
}

void BatchPacker::mark(Entry& entry, std::uint8_t role, const AgentKey& key) {
  entry.role |= role;
  keys_.insert(keys_.end(), {key.first, key.second});
}

Columns BatchPacker::finish() const {
  const std::size_t count = entries_.size();
  Columns batch;
  const auto join = [&](std::string_view name, ByteView Entry::* part, Column column) {
    const std::size_t size = column.bytes().size() / count;
    for (std::size_t i = 0; i < count; ++i) {
      std::ranges::copy(entries_[i].*part, &column.bytes()[i * size]);
    }
    batch.set(name, std::move(column));
  };
  const bool shrinks = entries_.front().frame.size() >= kSmallestShrinkingFrame;
  join(row::kObservation, &Entry::frame,
       Column(seat_.observation.dtype, seat_.observation.column_shape(count),
              shrinks ? Codec::zstd : Codec::raw));
  if (seat_.pixels_among_floats() > 0) {
    const Column floats = batch.at(row::kObservation);
    const std::vector<std::int32_t> layout = narrowest_layout(floats);
    batch.set(row::kObservation, narrowed(floats, layout, floats.codec()));
    batch.set(replay_batch::kLayout, Column::of(layout));
  }
  join(row::kAction, &Entry::action, Column(seat_.action.dtype, seat_.action.column_shape(count)));
  if (seat_.masked) {
    Column masks(DType::u8, masks_shape(seat_, count), Codec::zstd);
    std::ranges::fill(masks.bytes(), 1);
    join(row::kMask, &Entry::mask, std::move(masks));
  }
  const Shape shape{std::ssize(entries_)};
  std::ranges::transform(entries_, batch.add<float>(row::kReward, shape).begin(), &Entry::reward);
  std::ranges::transform(entries_, batch.add<std::uint8_t>(replay_batch::kRole, shape).begin(),
                         &Entry::role);
  batch.set(replay_batch::kKeys, Column::of(keys_, {std::ssize(keys_) / 2, 2}));
  return batch;
}

void check_stored_frames(const Columns& batch, const FlatSpace& space, std::size_t count) {
  if (batch.find(replay_batch::kLayout) == nullptr) {
    batch.require(row::kObservation, space.dtype, space.column_shape(count));
    return;
  }
  const RowLayout layout = batch.get<std::int32_t>(replay_batch::kLayout);
  if (space.is_image() || !is_layout_of(layout, space.size())) {
    throw FormatError("the layout of a batch of replay does not fit its observations");
  }
  batch.require(row::kObservation, DType::u8,
                {static_cast<std::int64_t>(count), static_cast<std::int64_t>(narrow_size(layout))});
}

}  // namespace

Columns replay_batch_of(const Columns& rows, const Seat& seat, const IsPaused& is_paused) {
  BatchPacker packer(rows, seat, is_paused);
  for (const RowSegment& segment : segments_of(rows)) packer.add(segment);
  return packer.finish();
}

void check_replay_batch(const Columns& batch, const Seat& seat) {
  const auto roles = batch.get<std::uint8_t>(replay_batch::kRole);
  const std::size_t count = roles.size();
  check_stored_frames(batch, seat.observation, count);
  batch.require(row::kAction, seat.action.dtype, seat.action.column_shape(count));
  batch.require(row::kReward, DType::f32, {std::ssize(roles)});
  if (seat.masked) batch.require(row::kMask, DType::u8, masks_shape(seat, count));
  const auto with = [&](std::uint8_t bit) {
    return std::ranges::count_if(roles, [bit](std::uint8_t role) { return (role & bit) != 0; });
  };
  batch.require(replay_batch::kKeys, DType::i64,
                {with(replay_batch::kResumes) + with(replay_batch::kPauses), 2});
  if (count == 0 || (roles.front() & (replay_batch::kOpens | replay_batch::kResumes)) == 0) {
    throw FormatError("a batch of replay starts in the middle of a segment");
  }
}

}  // namespace rollq
