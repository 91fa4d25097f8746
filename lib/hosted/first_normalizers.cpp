#include "lib/hosted/first_normalizers.h"

#include <cmath>
#include <limits>

#include "lib/core/error.h"
#include "lib/hosted/random_play.h"

namespace rollq {
namespace {

constexpr int kWarmUpSteps = 100;
constexpr int kProbedSteps = 20;
/// In standard deviations. It takes every observation past any limit that a wrapper clips to.
constexpr double kFarShift = 1e5;
constexpr double kProbeTolerance = 1e-4;

class NormalizerProbe {
 public:
  NormalizerProbe(EnvGroup& group, std::uint64_t seed)
      : group_(group), random_(seed), actions_(group.spec(), 1), out_(group.spec(), 1) {}

  Normalizers warm_up() {
    Normalizers first = group_.spec().normalizers;
    start({});
    for (int step = 0; step < kWarmUpSteps; ++step) play();
    merge_normalizers(first, group_.take_moments());
    return first;
  }

  /// As Normalizer::input_limit.
  float input_limit(Normalizer normalizer) {
    const Moments measured = normalizer.applied();
    float limit = 0;
    for (const double shift : {-kFarShift, kFarShift, 0.0}) {
      std::vector<double> means = measured.means();
      for (std::size_t i = 0; i < means.size(); ++i) {
        means[i] += shift * std::sqrt(measured.variance(i) + normalizer.epsilon);
      }
      normalizer.moments = Moments(measured.count(), std::move(means), measured.squares());
      start({normalizer});
      if (limit == 0) limit = row().front();
      if (limit > kFarShift / 2) limit = std::numeric_limits<float>::infinity();
      if (limit <= 0 || !is_row_of(seen_by(normalizer), normalizer, limit)) return 0;
    }
    for (int step = 0; step < kProbedSteps; ++step) {
      play();
      const Moments seen = seen_by(normalizer);
      if (out_.restarted[0] == 0 && !is_row_of(seen, normalizer, limit)) return 0;
    }
    return limit;
  }

 private:
  void start(const Normalizers& normalizers) {
    group_.set_normalizers(normalizers);
    const std::uint64_t seed = random_.bits();
    group_.reset({&seed, 1}, out_);
  }

  void play() {
    draw_actions(group_.spec(), out_, random_, actions_);
    group_.step(actions_, out_);
  }

  std::span<const float> row() const { return out_.seats.front().observations.as<float>(); }

  Moments seen_by(const Normalizer& normalizer) {
    const Normalizers taken = group_.take_moments();
    const Normalizer* own = find_normalizer(taken, normalizer.name);
    return own == nullptr ? Moments(0) : own->moments;
  }

  /// The mean of a single sample is that sample, as it entered the wrapper.
  bool is_row_of(const Moments& seen, const Normalizer& normalizer, double limit) const {
    if (seen.count() != 1) return false;
    const Moments& set = normalizer.moments;
    for (std::size_t i = 0; i < set.width(); ++i) {
      const double deviation = std::sqrt(set.variance(i) + normalizer.epsilon);
      const double expected = std::clamp((seen.mean(i) - set.mean(i)) / deviation, -limit, limit);
      if (std::abs(row()[i] - expected) > kProbeTolerance * (1 + std::abs(expected))) return false;
    }
    return true;
  }

  EnvGroup& group_;
  RandomStream random_;
  EnvActions actions_;
  EnvOutput out_;
};

}  // namespace

Normalizers first_normalizers(EnvGroup& group, std::uint64_t seed) {
  NormalizerProbe probe(group, seed);
  Normalizers first = probe.warm_up();
  const std::vector<Seat>& seats = group.spec().seats;
  if (seats.size() != 1 || std::ranges::count(first, false, &Normalizer::of_rewards) != 1) {
    return first;
  }
  Normalizer& only = *std::ranges::find(first, false, &Normalizer::of_rewards);
  const FlatSpace& row = seats.front().observation;
  if (row.is_image() || row.size() != only.moments.width() || only.moments.count() == 0) {
    return first;
  }
  try {
    only.input_limit = probe.input_limit(only);
  } catch (const UnavailableError&) {
    throw;
  } catch (const Error&) {
    // A wrapper that refuses such numbers does more than clip them.
    only.input_limit = 0;
  }
  return first;
}

}  // namespace rollq
