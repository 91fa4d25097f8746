#include "lib/study/tpe.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "lib/study/parzen.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using ParameterKind = Parameter::Kind;
using History = std::vector<Observation>;
using Result = Observation::Outcome;
using Loss = std::function<double(const Point&)>;

const SearchSpace kLine = {{"x", ParameterKind::uniform, 0, 1}};
const SearchSpace kNetwork = {{"lr", ParameterKind::log_uniform, 1e-6, 1},
                              {"dropout", ParameterKind::uniform, 0, 1},
                              {"layers", ParameterKind::whole, 1, 8},
                              {"width", ParameterKind::log_whole, 1, 1024},
                              {"activation", ParameterKind::choice, 0, 3}};

double network_loss(const Point& point) {
  return std::pow(std::log10(point[0]) + 4, 2) + 4 * std::pow(point[1] - 0.2, 2) +
         std::abs(point[2] - 3) / 4 + std::abs(std::log2(point[3]) - 6) / 4 + (point[4] != 2);
}

/// One trial at a time. A loss of NaN is a failure.
History play_study(Search search, const SearchSpace& space, std::uint64_t seed, int trials,
                   const Loss& loss_of) {
  History history;
  for (int trial = 0; trial < trials; ++trial) {
    const Point point = search({space, seed, trial, history});
    const double loss = loss_of(point);
    history.push_back(std::isnan(loss) ? Observation{point, Result::failed}
                                       : Observation{point, Result::finished, loss});
  }
  return history;
}

/// Of TPE's next points after `history`, over many seeds.
double share_between(const History& history, double low, double high) {
  constexpr int kSeeds = 200;
  int inside = 0;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    const double x = tpe_search({kLine, seed, std::ssize(history), history})[0];
    inside += low < x && x < high;
  }
  return static_cast<double>(inside) / kSeeds;
}

/// Evenly spread over kLine.
History spread_trials(int count, const std::function<Observation(double)>& trial_at) {
  History history;
  for (int index = 0; index < count; ++index) history.push_back(trial_at((index + 0.5) / count));
  return history;
}

TEST_CASE("a Parzen estimator's density integrates to 1, and its samples follow it") {
  const SearchSpace space = {{"lr", ParameterKind::log_uniform, 1e-4, 1},
                             {"kind", ParameterKind::choice, 0, 2}};
  const std::vector<Point> points = {{1e-4, 0}, {2e-4, 0}, {0.05, 2}, {0.9, 1}};
  const ParzenEstimator estimator(
      space,
      std::vector<WeightedPoint>{{&points[0], 3}, {&points[1]}, {&points[2], 2}, {&points[3]}});
  constexpr int kSteps = 1000;
  constexpr int kDraws = 20000;
  // By choice, and by fifth of the range.
  std::array<std::array<double, 5>, 3> mass{};
  std::array<std::array<double, 5>, 3> drawn{};
  double total = 0;
  for (int choice = 0; choice < 3; ++choice) {
    for (int step = 0; step < kSteps; ++step) {
      const Point point = {value_at(space[0], (step + 0.5) / kSteps), 1.0 * choice};
      const double part = std::exp(estimator.log_density(point)) / (3 * kSteps);
      mass[choice][5 * step / kSteps] += part;
      total += part;
    }
  }
  CHECK(std::abs(total - 1) < 1e-4);
  RandomStream random(1);
  for (int draw = 0; draw < kDraws; ++draw) {
    const Point point = estimator.sample(random);
    ++drawn.at(static_cast<int>(point[1])).at(static_cast<int>(5 * share_of(space[0], point[0])));
  }
  for (int choice = 0; choice < 3; ++choice) {
    for (int fifth = 0; fifth < 5; ++fifth) {
      const double expected = kDraws * mass[choice][fifth];
      CHECK(std::abs(drawn[choice][fifth] - expected) < 5 * std::sqrt(expected));
    }
  }
}

TEST_CASE("TPE beats random search on every kind of parameter at once") {
  const auto median_best = [](Search search) {
    std::vector<double> bests;
    for (std::uint64_t seed = 0; seed < 21; ++seed) {
      const History history = play_study(search, kNetwork, seed, 80, network_loss);
      bests.push_back(std::ranges::min(history, {}, &Observation::loss).loss);
    }
    std::ranges::sort(bests);
    return bests[bests.size() / 2];
  };
  CHECK(median_best(search_named("tpe")) < median_best(random_search) / 3);
}

TEST_CASE("TPE's point depends on its question alone, and on the losses only by their order") {
  const History history = play_study(tpe_search, kNetwork, 5, 60, network_loss);
  History stretched = history;
  for (Observation& trial : stretched) trial.loss = 1e300 * (std::atan(trial.loss) - 1);
  for (int trial = 60; trial-- > 0;) {
    const Point point = tpe_search({kNetwork, 5, trial, std::span(stretched).first(trial)});
    CHECK(point == history[trial].point);
    for (std::size_t index = 0; index < point.size(); ++index) {
      const Parameter& parameter = kNetwork[index];
      CHECK(point[index] == std::clamp(point[index], parameter.low, parameter.high));
      if (parameter.is_discrete()) CHECK(point[index] == std::round(point[index]));
    }
  }
  CHECK(tpe_search({kNetwork, 6, 60, history}) != tpe_search({kNetwork, 5, 60, history}));
}

TEST_CASE("TPE learns to avoid a region that fails") {
  // Two thirds of the rates fail, and the best one is not far from them.
  const Loss diverging = [](const Point& point) {
    return point[0] > 1e-4 ? NAN : std::abs(std::log10(point[0]) + 4.5) + point[1];
  };
  std::ptrdiff_t failures = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const History history = play_study(tpe_search, kNetwork, seed, 60, diverging);
    failures +=
        std::ranges::count(std::span(history).last(40), Result::failed, &Observation::outcome);
  }
  CHECK(failures < 400 / 4);

  const History hopeless =
      spread_trials(30, [](double x) { return Observation{{x * 0.7}, Result::failed}; });
  CHECK(share_between(hopeless, 0.7, 1) > 0.95);
}

TEST_CASE("TPE keeps away from running trials") {
  // Two valleys, alike but for the trials that run in one.
  const History ended = spread_trials(40, [](double x) {
    return Observation{{x}, Result::finished, std::abs(std::abs(x - 0.5) - 0.25)};
  });
  for (const double busy : {0.25, 0.75}) {
    History history = ended;
    for (int trial = -4; trial <= 4; ++trial) history.push_back({{busy + 0.02 * trial}});
    CHECK(share_between(history, busy - 0.25, busy + 0.25) < 0.1);
  }
}

TEST_CASE("TPE ranks a pruned trial by how far it got, before its loss") {
  // Losses that grow with time, as the early ones do on a harder and harder task.
  const auto pruned_at = [](double x) {
    const double time = x < 0.5 ? 1 : 4;
    return Observation{{x}, Result::pruned, time + std::abs(x - 0.75), time};
  };
  History history = spread_trials(40, pruned_at);
  CHECK(share_between(history, 0.5, 1) > 0.95);
  for (int trial = 0; trial < 8; ++trial)
    history[trial] = {history[trial].point, Result::finished, 9};
  CHECK(share_between(history, 0, 0.3) > 0.95);
}

TEST_CASE("TPE seldom repeats a point, and goes on when all have been tried") {
  const SearchSpace space = {{"a", ParameterKind::choice, 0, 5},
                             {"n", ParameterKind::whole, 1, 6},
                             {"only", ParameterKind::choice, 0, 0},
                             {"fixed", ParameterKind::uniform, 2, 2}};
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    const History history =
        play_study(tpe_search, space, seed, 80, [](const Point& at) { return at[0] + at[1]; });
    std::set<Point> points;
    for (const Observation& trial : std::span(history).first(24)) points.insert(trial.point);
    CHECK(points.size() >= 23);
    CHECK(history.back().point[3] == 2);
  }
}

TEST_CASE("TPE uses the whole of a history that is too long to model") {
  // The best trials are neither among the latest nor a multiple of anything.
  const History history = spread_trials(
      10007, [](double x) { return Observation{{x}, Result::finished, std::abs(x - 0.3)}; });
  CHECK(share_between(history, 0.25, 0.35) > 0.95);
}

}  // namespace
}  // namespace rollq
