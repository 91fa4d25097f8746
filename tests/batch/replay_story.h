// Batches for the tests of replay and of what learns from it.
#pragma once

#include "lib/batch/rows.h"
#include "lib/core/random.h"
#include "tests/batch/made_rows.h"

namespace rollq {

/// Whole episodes, dealt out as batches that cut them. Step t of episode e shows the frame (e, t).
class Story {
 public:
  struct Episode {
    int length;
    bool terminates;
    /// Its stacks start with frames of their own, as after a lost life.
    bool has_past;
    int told = 0;
  };

  Story(int stack, bool continuous)
      : seat{"agent", FlatSpace::image(1, 1, 2),
             continuous ? FlatSpace::box({0, 0}, {1, 1}) : FlatSpace::discrete(3), stack,
             !continuous} {
    for (int& episode : playing_) episode = begin_episode();
  }

  static float reward(int e, int t) { return static_cast<float>((e * 7 + t * 3) % 5 - 2); }
  static Bytes mask(int e, int t) {
    return {1, static_cast<std::uint8_t>(e % 2), static_cast<std::uint8_t>(t % 2)};
  }

  /// The frames up to step t, oldest first.
  Bytes stack(int e, int t) const {
    Bytes frames;
    for (int seen = t - seat.frame_stack + 1; seen <= t; ++seen) {
      const int shown = episodes[e].has_past ? seen : std::max(seen, 0);
      frames.insert(frames.end(), {static_cast<std::uint8_t>(e), static_cast<std::uint8_t>(shown)});
    }
    return frames;
  }

  /// Two sets of two environments take turns, as with a lag.
  Columns next_batch(int steps) {
    std::vector<Columns> segments;
    const std::size_t first = 2 * (batches_++ % 2);
    for (int& e : std::span(playing_).subspan(first, 2)) {
      for (int left = steps; left > 0;) {
        const int count = std::min(left, episodes[e].length - episodes[e].told);
        segments.push_back(segment(e, count));
        left -= count;
        if (episodes[e].told == episodes[e].length) e = begin_episode();
      }
    }
    Columns rows = concatenate(segments);
    check_rows(rows, seat);
    return rows;
  }

  Seat seat;
  std::vector<Episode> episodes;

 private:
  int begin_episode() {
    episodes.push_back(
        {static_cast<int>(random_.below(9)) + 1, random_.below(2) == 0, random_.below(4) == 0});
    return static_cast<int>(episodes.size()) - 1;
  }

  Columns segment(int e, int count) {
    Episode& episode = episodes[e];
    const int begin = std::exchange(episode.told, episode.told + count);
    const bool ends = episode.told == episode.length;
    Bytes frames, masks;
    std::vector<float> rewards, means;
    for (int t = begin; t <= episode.told; ++t) {
      frames.insert(frames.end(), {static_cast<std::uint8_t>(e), static_cast<std::uint8_t>(t)});
      std::ranges::copy(mask(e, t), std::back_inserter(masks));
      rewards.push_back(reward(e, t));
      means.insert(means.end(), {static_cast<float>(e), static_cast<float>(t)});
    }
    const std::int64_t finals = ends && episode.terminates ? 0 : 1;
    Columns rows;
    const auto set_frames = [&](std::string_view name, ByteView bytes) {
      rows.set(name, Column::of(bytes, seat.observation.column_shape(bytes.size() / 2)));
    };
    set_frames(row::kObservation, ByteView(frames).first(2 * count));
    set_frames(row::kFinalObservation, ByteView(frames).last(2 * finals));
    const Bytes first_stack = stack(e, begin);
    if (seat.frame_stack > 1)
      set_frames(row::kEarlierFrames, ByteView(first_stack).first(first_stack.size() - 2));
    if (seat.masked) {
      rows.add<std::int32_t>(row::kAction, {count});
      rows.set(row::kMask, Column::of(ByteView(masks).first(3 * count), {count, 3}));
      rows.set(row::kFinalMask, Column::of(ByteView(masks).last(3 * finals), {finals, 3}));
    } else {
      rows.set(row::kAction, Column::of(std::span(means).first(2 * count), {count, 2}));
    }
    rows.set(row::kReward, Column::of(std::span(rewards).first(count)));
    rows.add<float>(row::kLogProb, {count});
    std::ranges::fill(rows.add<std::int64_t>(row::kEpisode, {count}), e);
    rows.add<std::int32_t>(row::kAgent, {count});
    rows.add<std::int32_t>(row::kPolicy, {count});
    rows.add<std::uint8_t>(row::kTerminated, {count}).back() = ends && episode.terminates;
    rows.add<std::uint8_t>(row::kTruncated, {count}).back() = ends && !episode.terminates;
    rows.add<std::uint8_t>(row::kCut, {count}).back() = !ends;
    return rows;
  }

  RandomStream random_{5};
  std::array<int, 4> playing_{};
  std::size_t batches_ = 0;
};

/// Episodes of one step, whose observations count from `first`.
inline Columns numbered_rows(int first, int count) {
  std::vector<MadeSegment> segments;
  segments.reserve(count);
  for (int i = first; i < first + count; ++i) segments.push_back({i, {{static_cast<float>(i)}}});
  return made_rows(segments);
}

}  // namespace rollq
