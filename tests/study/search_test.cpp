#include "lib/study/search.h"

#include <cmath>
#include <map>
#include <set>

#include "tests/support/catch.h"

namespace rollq {
namespace {

using Kind = Parameter::Kind;

TEST_CASE("random search draws each parameter from its prior, ends included") {
  const SearchSpace space = {{"lr", Kind::log_uniform, 1e-6, 1e-2},
                             {"x", Kind::uniform, -1, 3},
                             {"n", Kind::whole, -1, 2},
                             {"width", Kind::log_whole, 1, 1024}};
  constexpr int kDraws = 4000;
  int small_rates = 0;
  int negative = 0;
  int narrow = 0;
  std::map<double, int> wholes;
  for (int trial = 0; trial < kDraws; ++trial) {
    const Point point = random_search({space, 7, trial});
    small_rates += point[0] < 1e-5;
    negative += point[1] < 0;
    ++wholes[point[2]];
    narrow += point[3] <= 22;
  }
  // Five standard deviations.
  CHECK(std::abs(small_rates - kDraws / 4) < 137);
  CHECK(std::abs(negative - kDraws / 4) < 137);
  CHECK(std::abs(narrow - kDraws / 2) < 158);
  CHECK(wholes.size() == 4);
  for (const auto& [value, count] : wholes) CHECK(std::abs(count - kDraws / 4) < 137);

  CHECK(random_search({space, 7, 3}) == random_search({space, 7, 3}));
  CHECK(random_search({space, 7, 3}) != random_search({space, 8, 3}));
  for (const Parameter& parameter : space) {
    CHECK(value_at(parameter, 0) >= parameter.low);
    CHECK(value_at(parameter, 1) <= parameter.high);
  }
  for (int n = 1; n <= 1024; ++n) REQUIRE(value_at(space[3], share_of(space[3], n)) == n);
}

TEST_CASE("a grid visits each point once") {
  const SearchSpace space = {{"a", Kind::choice, 0, 2}, {"n", Kind::whole, -2, 1}};
  REQUIRE(grid_size(space) == 12);
  std::set<Point> points;
  for (int trial = 0; trial < 12; ++trial) points.insert(grid_search({space, 1, trial}));
  CHECK(points.size() == 12);
  CHECK(*points.begin() == Point{0, -2});
  CHECK(*points.rbegin() == Point{2, 1});
}

}  // namespace
}  // namespace rollq
