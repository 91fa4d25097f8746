#include "lib/batch/observations.h"

#include "lib/batch/rows.h"
#include "lib/model/staged.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

const std::vector<RowSegment> kThreeSegments{
    {0, 3, SegmentEnd::cut}, {3, 4, SegmentEnd::terminated}, {4, 6, SegmentEnd::truncated}};

/// Each frame is one number: ten times its segment's, plus its step.
template <class T>
Columns framed_rows() {
  Columns rows;
  rows.set(row::kEarlierFrames, Column::of(std::vector<T>{10, 11, 20, 21, 30, 31}, {6, 1}));
  rows.set(row::kObservation, Column::of(std::vector<T>{12, 13, 14, 22, 32, 33}, {6, 1}));
  rows.set(row::kFinalObservation, Column::of(std::vector<T>{15, 34}, {2, 1}));
  return rows;
}

TEST_CASE("each row and final observation is stacked with the frames of its own segment") {
  ModelSpec model{.inputs = {{.size = 3, .frames = 3}},
                  .heads = {{Head::categorical, 2}},
                  .critic = GENERATE(false, true)};
  std::vector<float> expected{10, 11, 12, 11, 12, 13, 12, 13, 14,
                              20, 21, 22, 30, 31, 32, 31, 32, 33};
  if (model.critic) expected.insert(expected.end(), {13, 14, 15, 32, 33, 34});
  const Shape shape{std::ssize(expected) / 3, 3};
  CHECK(staged_observations(model, framed_rows<float>(), kThreeSegments).at(staged::kObservation) ==
        Column::of(expected, shape));

  model.input().bytes = true;
  const Columns batch = staged_observations(model, framed_rows<std::uint8_t>(), kThreeSegments);
  for (float& number : expected) number *= kByteScale;
  CHECK(stacked_frames(batch.at(staged::kObservation), batch.at(staged::kFrames)) ==
        Column::of(expected, shape));
  CHECK(batch.at(staged::kObservation).rows() == (model.critic ? 14 : 12));
}

TEST_CASE("no sequence crosses a segment, and only the last of an unfinished one goes on") {
  const ModelSpec model{.inputs = {{.size = 1}},
                        .heads = {{Head::categorical, 2}},
                        .critic = true,
                        .memory = Memory::gru,
                        .memory_width = 1,
                        .sequence = 2};
  Columns rows = framed_rows<float>();
  rows.add<float>(row::kMemory, {4, 2});
  CHECK(staged_observations(model, rows, kThreeSegments).at(staged::kSequence) ==
        Column::of(std::vector{0, 2, -1, 2, 1, 6, 3, 1, -1, 4, 2, 7}, {4, 3}));
}

}  // namespace
}  // namespace rollq
