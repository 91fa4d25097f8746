#include <cmath>

#include "lib/core/random.h"
#include "lib/datasets/log_writer.h"
#include "tests/datasets/files.h"

namespace rollq {
namespace {

Column drawn_column(const FlatSpace& space, std::size_t rows, RandomStream& random) {
  Column column(space.dtype, space.column_shape(rows));
  if (space.dtype == DType::u8) {
    for (std::uint8_t& pixel : column.bytes())
      pixel = static_cast<std::uint8_t>(256 * random.uniform());
  } else if (space.dtype == DType::f32) {
    for (float& number : column.as<float>()) number = static_cast<float>(6 * random.uniform() - 3);
  }
  return column;
}

/// Three episodes of two steps: one terminates, one is truncated and one is cut.
Columns drawn_rows(const Seat& seat) {
  RandomStream random;
  Columns rows;
  rows.set(row::kEpisode, Column::of(std::vector<std::int64_t>{1, 1, 2, 2, INT64_MAX, INT64_MAX}));
  rows.set(row::kAgent, Column::of(std::vector{0, 0, 1, 1, 0, 0}));
  rows.add<std::int32_t>(row::kPolicy, {6});
  rows.set(row::kTerminated, Column::of(Bytes{0, 1, 0, 0, 0, 0}));
  rows.set(row::kTruncated, Column::of(Bytes{0, 0, 0, 1, 0, 0}));
  rows.set(row::kCut, Column::of(Bytes{0, 0, 0, 0, 0, 1}));
  rows.set(row::kObservation, drawn_column(seat.observation, 6, random));
  const auto actions = rows.set(row::kAction, drawn_column(seat.action, 6, random)).bytes();
  for (std::size_t i = 0; i < 6 && !seat.action.parts.empty(); ++i) {
    std::ranges::fill(actions.subspan(4 * i * seat.action.size(), 4 * seat.action.parts.size()), 0);
  }
  rows.set(row::kLogProb, Column::of(std::vector{-0.1F, -1e-9F, 0.0F, -150.0F, -0.7F, -2.0F}));
  rows.set(row::kReward, Column::of(std::vector{7.038531e-26F, -0.0F, 1e30F, 1.0F, 0.1F, 1e-44F}));
  rows.set(row::kFinalObservation, drawn_column(seat.observation, 2, random));
  if (seat.masked) {
    rows.set(row::kMask, Column::of(Bytes{1, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1}, {6, 2}));
    rows.set(row::kFinalMask, Column::of(Bytes{0, 1, 0, 0}, {2, 2}));
  }
  if (seat.frame_stack > 1) {
    rows.set(row::kEarlierFrames,
             drawn_column(seat.observation, 3 * (seat.frame_stack - 1), random));
  }
  return rows;
}

FlatSpace numbers_shaped(Shape shape, std::size_t size) {
  FlatSpace space = FlatSpace::box(std::vector(size, -INFINITY), std::vector(size, INFINITY));
  space.shape = std::move(shape);
  return space;
}

TEST_CASE("what is written reads back bit for bit, with its spaces") {
  const FlatSpace flat = numbers_shaped({3}, 3);
  const std::vector<Seat> seats = {
      {"agent", flat, FlatSpace::discrete(5)},
      {"agent", flat, FlatSpace::discrete(2), 1, true},
      {"agent", flat, FlatSpace::box({-2, 0.1F}, {2, INFINITY})},
      {"agent", flat, FlatSpace::composite({2, 3})},
      {"agent", numbers_shaped({5, 2, 3}, 30), FlatSpace::composite({2}, {-1}, {3})},
      {"agent", FlatSpace::image(3, 4, 5), FlatSpace::discrete(2)},
      {"agent", FlatSpace::image(2, 3, 2), FlatSpace::discrete(2), 4}};
  const LogFolder folder;
  for (const Seat& seat : seats) {
    const std::vector<PolicyRows> batch{{"", seat, drawn_rows(seat)}};
    for (const bool whole_episodes : {false, true}) {
      const std::string lines = rllib_lines(batch, whole_episodes);
      INFO(lines);
      const Log log = folder.read("a.json", lines);
      CHECK(log.seat == seat);
      for (const auto& [name, column] : batch.front().rows) CHECK(log.rows.at(name) == column);
      CHECK((log.probability_fault + log.episode_fault + notes_of(log)).empty());
    }
  }
}

TEST_CASE("an episode that batches cut is joined again, for the policy that is asked for") {
  const Seat seat{"agent", numbers_shaped({1}, 1), FlatSpace::discrete(2)};
  const Columns first = drawn_rows(seat);
  Columns second = drawn_rows(seat);
  second.set(row::kEpisode,
             Column::of(std::vector<std::int64_t>{INT64_MAX, INT64_MAX, 3, 3, 4, 4}));
  second.set(row::kObservation, second.at(row::kObservation).clone()).as<float>()[0] =
      first.get<float>(row::kFinalObservation)[1];
  const std::string name = "a \"b\"";
  const std::string lines =
      rllib_lines(std::vector<PolicyRows>{{name, seat, first}, {"other", seat, second}}, false) +
      rllib_lines(std::vector<PolicyRows>{{name, seat, second}, {"other", seat, {}}}, false);

  LogFolder folder;
  CHECK_THAT(folder.refusal("a.json", lines), says("set data.policy to one of 'a \"b\"', 'other'"));
  folder.settings.policy = "nobody";
  CHECK_THAT(folder.refusal("a.json", lines), says("no steps of the policy 'nobody'"));
  folder.settings.policy = name;
  const Log log = folder.read("a.json", lines);
  CHECK(log.episode_starts() == std::vector<std::size_t>{0, 2, 4, 6, 8, 12});
  CHECK(values_of<std::uint8_t>(log, row::kTerminated).back() == 1);
  CHECK(log.episode_fault.empty());
}

}  // namespace
}  // namespace rollq
