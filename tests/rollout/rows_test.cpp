#include "lib/batch/rows.h"

#include <cmath>

#include "lib/core/error.h"
#include "tests/rollout/playing.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

template <class T>
std::span<T> edit(Columns& rows, std::string_view name) {
  return rows.set(name, rows.at(name).clone()).as<T>();
}

TEST_CASE("damaged rows are refused by the name of the column") {
  Playing playing("CartPole-v1");
  playing.request.steps = 4;
  Columns rows = playing.next_rows();
  check_rows(rows, playing.seat);

  std::string cause;
  SECTION("an action out of range") {
    edit<std::int32_t>(rows, row::kAction)[2] = 2;
    cause = "'action' is wrong at row 2";
  }
  SECTION("NaN") {
    const std::string_view name =
        GENERATE(row::kObservation, row::kReward, row::kLogProb, row::kFinalObservation);
    edit<float>(rows, name).back() = std::nanf("");
    cause = "'" + std::string(name) + "' is wrong";
  }
  SECTION("a segment that crosses episodes") {
    edit<std::uint8_t>(rows, row::kCut)[3] = 0;
    cause = "'episode' is wrong at row 4";
  }
  SECTION("a segment without an end") {
    edit<std::uint8_t>(rows, row::kCut).back() = 0;
    cause = "does not end its segment";
  }
  SECTION("two endings") {
    edit<std::uint8_t>(rows, row::kTerminated)[3] = 1;
    cause = "only one of";
  }
  SECTION("a missing final observation") {
    edit<std::uint8_t>(rows, row::kTruncated)[1] = 1;
    cause = "'final_observation' is f32[5, 4], not f32[6, 4]";
  }
  SECTION("a short column") {
    rows.add<float>(row::kReward, {19});
    cause = "'reward' is f32[19]";
  }
  SECTION("an extra column") {
    rows.add<float>("extra", {20});
    cause = "12 columns";
  }
  SECTION("no rows") {
    rows.add<float>(row::kObservation, {0, 4});
    cause = "no rows";
  }
  CHECK_THROWS_AS(check_rows(rows, playing.seat), FormatError);
  CHECK_THROWS_WITH(check_rows(rows, playing.seat), says(cause));
}

}  // namespace
}  // namespace rollq
