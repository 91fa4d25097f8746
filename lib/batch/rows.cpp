#include "lib/batch/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/model/finite.h"

namespace rollq {
namespace {

constexpr std::size_t kRowColumns = 11;

[[noreturn]] void refuse_row(std::string_view column, std::size_t index, std::string_view why) {
  throw FormatError(fmt::format("column '{}' is wrong at row {}: {}", column, index, why));
}

/// Throws unless the column holds `count` values of `space`.
void check_values(const Columns& rows, std::string_view name, const FlatSpace& space,
                  std::size_t count) {
  const Column& column = rows.require(name, space.dtype, space.column_shape(count));
  if (space.kind == FlatSpace::Kind::discrete) {
    const auto choices = column.as<std::int32_t>();
    for (std::size_t i = 0; i < count; ++i) {
      if (choices[i] >= 0 && choices[i] < space.choices) continue;
      refuse_row(name, i, fmt::format("{} is not in {}", choices[i], space.describe()));
    }
  } else if (space.dtype == DType::f32 && !all_finite(column.as<float>())) {
    const auto values = column.as<float>();
    const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
    refuse_row(name, static_cast<std::size_t>(bad - values.begin()) / column.row_size(),
               fmt::format("{} is not finite", *bad));
  }
}

/// Each choice of a composite action is whole and in range, and each choice is legal.
void check_choices(const Columns& rows, const Seat& seat, std::size_t count) {
  const FlatSpace& space = seat.action;
  const bool is_composite = space.kind == FlatSpace::Kind::composite;
  if (!is_composite && !seat.masked) return;
  const std::size_t width = space.mask_size();
  const Shape shape{static_cast<std::int64_t>(count), static_cast<std::int64_t>(width)};
  const ByteView masks = seat.masked ? rows.get<std::uint8_t>(row::kMask, shape) : ByteView();
  const std::vector<std::int32_t> parts = is_composite ? space.parts : std::vector{space.choices};
  const Column& actions = rows.at(row::kAction);
  for (std::size_t i = 0; i < count; ++i) {
    std::size_t first = i * width;
    for (std::size_t part = 0; part < parts.size(); first += parts[part++]) {
      const double choice = is_composite ? double{actions.as<float>()[i * space.size() + part]}
                                         : actions.as<std::int32_t>()[i];
      if (choice < 0 || choice >= parts[part] || choice != std::trunc(choice)) {
        refuse_row(row::kAction, i, fmt::format("{} is not in {}", choice, space.describe()));
      }
      if (!seat.masked || masks[first + static_cast<std::size_t>(choice)] != 0) continue;
      refuse_row(row::kAction, i, fmt::format("its mask forbids {}", choice));
    }
  }
}

struct SegmentCounts {
  std::size_t all = 0;
  /// The segments that a final observation follows.
  std::size_t unfinished = 0;
  std::size_t memories = 0;
};

SegmentCounts check_segments(const Columns& rows, std::size_t count, std::size_t sequence) {
  const Shape shape{static_cast<std::int64_t>(count)};
  const auto episode = rows.get<std::int64_t>(row::kEpisode, shape);
  const auto agent = rows.get<std::int32_t>(row::kAgent, shape);
  const auto policy = rows.get<std::int32_t>(row::kPolicy, shape);
  const auto terminated = rows.get<std::uint8_t>(row::kTerminated, shape);
  const auto truncated = rows.get<std::uint8_t>(row::kTruncated, shape);
  const auto cut = rows.get<std::uint8_t>(row::kCut, shape);

  SegmentCounts counts;
  std::size_t start = 0;
  for (std::size_t i = 0; i < count; ++i) {
    constexpr std::string_view kChanged = "it is negative, or changes inside a segment";
    if (episode[i] < 0 || episode[i] != episode[start]) refuse_row(row::kEpisode, i, kChanged);
    if (agent[i] < 0 || agent[i] != agent[start]) refuse_row(row::kAgent, i, kChanged);
    if (policy[i] < 0 || policy[i] != policy[start]) refuse_row(row::kPolicy, i, kChanged);
    const int endings = terminated[i] + truncated[i] + cut[i];
    if (endings == 0) continue;
    if (endings > 1) {
      const auto column =
          terminated[i] != 0 ? row::kTerminated : (truncated[i] != 0 ? row::kTruncated : row::kCut);
      refuse_row(column, i, "a row may have a 1 in only one of terminated, truncated and cut");
    }
    ++counts.all;
    if (terminated[i] == 0) ++counts.unfinished;
    if (sequence > 0) counts.memories += (i - start) / sequence + 1;
    start = i + 1;
  }
  if (start != count) refuse_row(row::kCut, count - 1, "the last row does not end its segment");
  return counts;
}

}  // namespace

void check_rows(const Columns& rows, const Seat& seat, const MemoryForm& memory) {
  const std::size_t count = rows.at(row::kObservation).rows();
  if (count == 0) throw FormatError(fmt::format("column '{}' has no rows", row::kObservation));
  const FlatSpace number;
  check_values(rows, row::kObservation, seat.observation, count);
  check_values(rows, row::kAction, seat.action, count);
  check_values(rows, row::kLogProb, number, count);
  check_values(rows, row::kReward, number, count);
  check_choices(rows, seat, count);
  const SegmentCounts segments = check_segments(rows, count, memory.sequence);
  check_values(rows, row::kFinalObservation, seat.observation, segments.unfinished);
  std::size_t columns = kRowColumns + (seat.masked ? 1 : 0);
  if (seat.masked && rows.find(row::kFinalMask) != nullptr) {
    rows.require(row::kFinalMask, DType::u8,
                 {static_cast<std::int64_t>(segments.unfinished),
                  static_cast<std::int64_t>(seat.action.mask_size())});
    ++columns;
  }
  if (rows.find(row::kUnscaledReward) != nullptr) {
    check_values(rows, row::kUnscaledReward, number, count);
    ++columns;
  }
  if (seat.frame_stack > 1) {
    check_values(rows, row::kEarlierFrames, seat.observation,
                 segments.all * static_cast<std::size_t>(seat.frame_stack - 1));
    ++columns;
  }
  if (memory.size > 0) {
    const FlatSpace remembered{.shape = {static_cast<std::int64_t>(memory.size)}};
    check_values(rows, row::kMemory, remembered, segments.memories);
    ++columns;
  }
  // Batches are concatenated by the first fragment's columns, so one extra would spoil the others.
  if (rows.size() != columns) {
    throw FormatError(fmt::format("the rows have {} columns, not {}", rows.size(), columns));
  }
}

}  // namespace rollq
