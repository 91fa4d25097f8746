#include "lib/batch/observations.h"

#include <array>
#include <numeric>

#include "lib/batch/rows.h"
#include "lib/model/staged.h"

namespace rollq {
namespace {

/// The rows' frames, then the final ones if `finals` is not 0, then any earlier ones.
Column all_frames(const ModelSpec& model, const Columns& rows, std::size_t finals) {
  std::vector<const Column*> parts{&rows.at(row::kObservation)};
  if (finals > 0) parts.push_back(&rows.at(row::kFinalObservation));
  if (model.input().frames > 1) parts.push_back(&rows.at(row::kEarlierFrames));
  const std::int64_t size = model.input().size / model.input().frames;
  std::int64_t count = 0;
  for (const Column* part : parts) count += std::ssize(part->bytes());
  const DType dtype = model.input().bytes ? DType::u8 : DType::f32;
  Column frames(dtype, {count / size / static_cast<std::int64_t>(size_of(dtype)), size});
  auto next = frames.bytes().begin();
  for (const Column* part : parts) next = std::ranges::copy(part->bytes(), next).out;
  return frames;
}

/// An index into all_frames.
Column frame_index(std::span<const RowSegment> segments, std::size_t finals, std::size_t stack) {
  const std::size_t rows = segments.back().end;
  Column index(DType::i32,
               {static_cast<std::int64_t>(rows + finals), static_cast<std::int64_t>(stack)});
  std::size_t next_final = rows;
  std::size_t next_earlier = rows + finals;
  std::vector<std::int32_t> seen;
  const auto see = [&](std::size_t frame) {
    seen.push_back(static_cast<std::int32_t>(frame));
    if (seen.size() < stack) return;
    std::ranges::copy(std::span(seen).last(stack), &index.as<std::int32_t>()[frame * stack]);
  };
  for (const auto& [begin, end, ending] : segments) {
    seen.clear();
    for (std::size_t i = 1; i < stack; ++i) see(next_earlier++);
    for (std::size_t row = begin; row < end; ++row) see(row);
    if (finals > 0 && ending != SegmentEnd::terminated) see(next_final++);
  }
  return index;
}

Column sequences_of(std::span<const RowSegment> segments, std::size_t length, bool finals) {
  std::vector<std::int32_t> numbers;
  auto next_final = static_cast<std::int32_t>(segments.back().end);
  for (const auto& [begin, end, ending] : segments) {
    for (std::size_t first = begin; first < end; first += length) {
      numbers.insert(numbers.end(), {static_cast<std::int32_t>(first),
                                     static_cast<std::int32_t>(std::min(length, end - first)), -1});
    }
    if (finals && ending != SegmentEnd::terminated) numbers.back() = next_final++;
  }
  return Column::of(numbers, {std::ssize(numbers) / 3, 3});
}

}  // namespace

Columns staged_observations(const ModelSpec& model, const Columns& rows,
                            std::span<const RowSegment> segments) {
  const std::size_t finals = model.critic ? rows.at(row::kFinalObservation).rows() : 0;
  const auto stack = static_cast<std::size_t>(model.input().frames);
  Columns staged;
  Column frames = all_frames(model, rows, finals);
  if (model.input().bytes) {
    staged.set(staged::kFrames, frame_index(segments, finals, stack));
  } else if (stack > 1) {
    frames = stacked_frames(frames, frame_index(segments, finals, stack));
  }
  staged.set(staged::kObservation, std::move(frames));
  if (model.memory != Memory::none) {
    staged.set(staged::kSequence,
               sequences_of(segments, static_cast<std::size_t>(model.sequence), model.critic));
    staged.set(staged::kMemory, rows.at(row::kMemory));
  }
  return staged;
}

Columns staged_decisions(const ModelSpec& model, const Columns& rows,
                         std::span<const RowSegment> segments) {
  Columns decisions = staged_observations(model, rows, segments);
  decisions.set(staged::kAction, rows.at(row::kAction));
  if (const Column* masks = rows.find(row::kMask)) decisions.set(staged::kMask, *masks);
  return decisions;
}

Columns staged_with_next_rows(ModelSpec model, const Columns& rows,
                              std::span<const RowSegment> segments) {
  model.critic = true;
  Columns decisions = staged_decisions(model, rows, segments);
  auto next_final = static_cast<std::int32_t>(segments.back().end);
  const auto next =
      decisions.add<std::int32_t>(std::string(staged::kUserPrefix) + "next_row", {next_final});
  std::iota(next.begin(), next.end(), 1);
  for (const auto& [begin, end, ending] : segments) {
    next[end - 1] = ending == SegmentEnd::terminated ? next[end - 1] - 1 : next_final++;
  }
  return decisions;
}

}  // namespace rollq
