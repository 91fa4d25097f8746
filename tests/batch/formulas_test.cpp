#include <cmath>

#include "lib/batch/advantages.h"
#include "lib/batch/returns.h"
#include "lib/batch/reward_scaler.h"
#include "lib/core/error.h"
#include "lib/core/moments.h"
#include "lib/core/random.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

std::vector<float> normals(std::size_t count, RandomStream& random) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.normal());
  return values;
}

/// Mean and population variance, by their definitions.
std::pair<double, double> plain_moments(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double variance = 0;
  for (const double value : values) mean += value / count;
  for (const double value : values) variance += (value - mean) * (value - mean) / count;
  return {mean, variance};
}

TEST_CASE("time limits and cuts bootstrap, terminations do not, and nothing crosses an ending") {
  const Columns rows = made_rows({{0, {{}, {}}, SegmentEnd::truncated},
                                  {1, {{}, {}}, SegmentEnd::terminated},
                                  {2, {{}}, SegmentEnd::cut}});
  const std::vector<float> rewards{1, 2, 3, 4, 5};
  const std::vector<float> values{2, 4, 6, 8, 10, /*final observations:*/ 20, 40};
  // With gamma = 1/2 the TD errors are 1 + 2 - 2, 2 + 10 - 4 | 3 + 4 - 6, 4 - 8 | 5 + 20 - 10,
  // and with lambda = 1/2 each row adds a quarter of the advantage after it.
  CHECK(generalized_advantages(segments_of(rows), rewards, values, 0.5, 0.5) ==
        std::vector<float>{1 + 2, 8, 1 - 1, -4, 15});
  CHECK(discounted_returns(segments_of(rows), rewards, 0.5) == std::vector<float>{2, 2, 5, 4, 5});
  CHECK_THROWS_WITH(generalized_advantages(segments_of(rows), rewards, rewards, 0.5, 0.5),
                    says("5 values for segments that need 7"));
}

TEST_CASE("advantages equal the discounted sum of TD errors, term by term") {
  const double gamma = GENERATE(0.0, 0.9, 1.0);
  const double lambda = GENERATE(0.0, 0.7, 1.0);
  RandomStream random(1);
  std::vector<RowSegment> segments;
  std::size_t rows = 0;
  for (int i = 0; i < 12; ++i) {
    const std::size_t begin = std::exchange(rows, rows + 1 + random.below(9));
    segments.push_back({begin, rows, static_cast<SegmentEnd>(i % 3)});
  }
  const std::vector<float> rewards = normals(rows, random);
  const std::vector<float> values = normals(rows + 8, random);
  const auto advantages = generalized_advantages(segments, rewards, values, gamma, lambda);
  const auto returns = discounted_returns(segments, rewards, gamma);

  std::size_t finals = 0;
  for (const auto& [begin, end, ending] : segments) {
    std::vector<double> v(values.begin() + begin, values.begin() + end);
    v.push_back(ending == SegmentEnd::terminated ? 0 : values[rows + finals++]);
    for (std::size_t t = 0; begin + t < end; ++t) {
      double advantage = 0;
      double discounted = 0;
      for (std::size_t l = 0; begin + t + l < end; ++l) {
        const double reward = rewards[begin + t + l];
        advantage += std::pow(gamma * lambda, l) * (reward + gamma * v[t + l + 1] - v[t + l]);
        discounted += std::pow(gamma, l) * reward;
      }
      REQUIRE(advantages[begin + t] == Approx(advantage).margin(1e-5));
      REQUIRE(returns[begin + t] == Approx(discounted).margin(1e-5));
    }
  }
}

TEST_CASE("standardising gives mean 0 and deviation 1, or zeros for equal values") {
  std::vector<float> values{1, 7};
  standardize(values);
  CHECK(values == std::vector<float>{-1, 1});
  values.assign(3, 0.1F);
  standardize(values);
  CHECK(values == std::vector<float>(3));
}

TEST_CASE("explained variance ignores a constant error, and is missing for constant targets") {
  const std::vector<float> targets{0, 4};
  CHECK(explained_variance(std::vector<float>{3, 3}, targets) == 1);
  CHECK(explained_variance(std::vector<float>{0, 2}, targets) == 0.75);
  CHECK(std::isnan(explained_variance(targets, std::vector<float>{3, 3})));
}

TEST_CASE("running moments equal those of all rows at once, far from zero too") {
  RandomStream random(2);
  Moments moments(2);
  std::array<std::vector<double>, 2> seen;
  for (const std::size_t count : {1, 40, 0, 7}) {
    std::vector<float> rows = normals(2 * count, random);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i] += i % 2 == 0 ? 1e6F : static_cast<float>(count);
      seen[i % 2].push_back(rows[i]);
    }
    moments.add(rows);
  }
  CHECK(moments.count() == 48);
  for (std::size_t element = 0; element < 2; ++element) {
    const auto [mean, variance] = plain_moments(seen[element]);
    CHECK(moments.mean(element) == Approx(mean).epsilon(1e-12));
    CHECK(moments.variance(element) == Approx(variance).epsilon(1e-8));
  }

  Columns saved = moments.save();
  CHECK_THROWS_AS(Moments(3).load(saved), FormatError);
  saved.set("squares", Column::of(std::vector{1.0, -1.0}));
  CHECK_THROWS_AS(moments.load(saved), FormatError);
}

TEST_CASE("importance weights are ratios of probabilities, up to a limit") {
  const std::vector proximal{std::log(0.5F), std::log(0.1F)};
  const Importance found = importance(proximal, std::vector{std::log(0.25F), std::log(0.2F)});
  CHECK(found.weights[0] == Approx(2));
  CHECK(found.weights[1] == Approx(0.5));
  CHECK(found.kl == Approx((2 + 0.5) / 2 - 1));
  CHECK(importance(proximal, std::vector{-1e4F, 0.0F}).weights[0] == Approx(kMaxImportanceWeight));
}

TEST_CASE("rewards are scaled, then divided by the deviation of sums that outlast a cut") {
  const Columns first =
      made_rows({{0, {{.reward = 1}, {.reward = 2}}, SegmentEnd::cut}, {7, {{.reward = 3}}}});
  const Columns second =
      made_rows({{0, {{.reward = 4}}, SegmentEnd::truncated}, {1, {{.reward = -1}}}});
  TrainSettings settings{.gamma = 0.5, .reward_scale = 2};
  CHECK(RewardScaler(settings).scale(first, segments_of(first)) == std::vector<float>{2, 4, 6});

  settings.normalize_rewards = true;
  RewardScaler before(settings);
  CHECK(before.scale(first, segments_of(first))[0] ==
        Approx(2 / std::sqrt(plain_moments({2, 1 + 4, 6}).second)));
  RewardScaler after(settings);
  after.load(before.save());
  CHECK(after.scale(second, segments_of(second))[0] ==
        Approx(8 / std::sqrt(plain_moments({2, 5, 6, 2.5 + 8, -2}).second)));
  CHECK(after.save().at("open_sum").size() == 0);

  const Columns constant = made_rows({{0, {{.reward = -1}}}});
  CHECK(RewardScaler(settings).scale(constant, segments_of(constant))[0] == -10);
}

}  // namespace
}  // namespace rollq
