#include "lib/study/tpe.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "lib/study/parzen.h"

namespace rollq {
namespace {

using Outcome = Observation::Outcome;
using Trials = std::vector<const Observation*>;

/// So many trials end before the models are used.
constexpr std::ptrdiff_t kRandomTrials = 10;
constexpr int kCandidates = 24;
constexpr double kGoodShare = 0.15;
constexpr std::size_t kMaxGood = 25;
constexpr std::size_t kMaxOthers = 256;

/// A pruned trial ranks below every finished one, and below any that got further. Of equals the
/// earlier ranks first, so that no standard library has a choice.
bool ranks_above(const Observation* one, const Observation* other) {
  const auto rank = [](const Observation* trial) {
    const bool pruned = trial->outcome == Outcome::pruned;
    return std::tuple(pruned, pruned ? -trial->time : 0, trial->loss, trial);
  };
  return rank(one) < rank(other);
}

/// The best first.
Trials good_trials(std::span<const Observation> history) {
  Trials scored;
  for (const Observation& trial : history) {
    if (trial.outcome == Outcome::finished || trial.outcome == Outcome::pruned) {
      scored.push_back(&trial);
    }
  }
  const auto share = static_cast<std::size_t>(std::ceil(kGoodShare * scored.size()));
  Trials good(std::min(share, kMaxGood));
  std::ranges::partial_sort_copy(scored, good, ranks_above);
  return good;
}

/// A trial weighs the cube of its place from the bottom. The weights average 1.
std::vector<WeightedPoint> weighed_by_rank(const Trials& good) {
  std::vector<WeightedPoint> points;
  double total = 0;
  for (const Observation* trial : good) {
    points.push_back({&trial->point, std::pow(good.size() - points.size(), 3)});
    total += points.back().weight;
  }
  for (WeightedPoint& point : points) point.weight *= good.size() / total;
  return points;
}

/// Picks the other points of a long history: the latest trials, which include those that run, and
/// an even sample of the earlier ones, each weighing as much as those that it stands for.
std::vector<WeightedPoint> other_points(std::span<const Observation> history, const Trials& good) {
  constexpr std::size_t kHalf = kMaxOthers / 2;
  const std::size_t earlier = history.size() - std::min(history.size(), kHalf);
  const std::size_t stride = std::max<std::size_t>(1, (earlier + kHalf - 1) / kHalf);
  std::vector<WeightedPoint> points;
  for (std::size_t index = 0; index < history.size();) {
    const std::size_t count = index < earlier ? std::min(stride, earlier - index) : 1;
    if (std::ranges::find(good, &history[index]) == good.end()) {
      points.push_back({&history[index].point, static_cast<double>(count)});
    }
    index += count;
  }
  return points;
}

bool was_tried(const Point& point, std::span<const Observation> history) {
  return std::ranges::find(history, point, &Observation::point) != history.end();
}

}  // namespace

Point tpe_search(const SearchQuestion& question) {
  const std::span<const Observation> history = question.history;
  const auto running = std::ranges::count(history, Outcome::running, &Observation::outcome);
  // With no points, both models are the prior.
  const auto modelled =
      history.first(std::ssize(history) - running < kRandomTrials ? 0 : history.size());
  const Trials best = good_trials(modelled);
  const ParzenEstimator good(question.space, weighed_by_rank(best));
  const ParzenEstimator others(question.space, other_points(modelled, best));

  RandomStream random = question.random();
  std::vector<std::pair<double, Point>> candidates;
  for (int count = 0; count < kCandidates; ++count) {
    Point point = canonical(question.space, good.sample(random));
    const double promise = good.log_density(point) - others.log_density(point);
    candidates.emplace_back(promise, std::move(point));
  }
  std::ranges::stable_sort(candidates, std::greater(), &std::pair<double, Point>::first);
  // A repeat would teach little, but a small space may leave nothing else.
  for (const auto& [promise, point] : candidates) {
    if (!was_tried(point, history)) return point;
  }
  return candidates.front().second;
}

}  // namespace rollq
