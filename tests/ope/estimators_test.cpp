// Each formula beside a slow, literal version of its paper's.
#include <numeric>

#include "lib/core/statistics.h"
#include "lib/ope/fitted_q.h"
#include "lib/ope/settling.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

struct MadeSteps {
  std::vector<EpisodeSpan> episodes;
  std::vector<float> r_t;
  std::vector<double> k_t;
  RowValues values;

  void add(std::size_t length, const std::function<double()>& ratio,
           const std::function<double()>& number) {
    episodes.push_back({r_t.size(), r_t.size() + length});
    for (std::size_t t = 0; t < length; ++t) {
      k_t.push_back(ratio());
      for (auto* column : {&r_t, &values.q_t, &values.v_t}) {
        column->push_back(static_cast<float>(number()));
      }
    }
  }

  std::vector<double> log_k_t() const {
    std::vector<double> logs(k_t.size());
    std::ranges::transform(k_t, logs.begin(), [](double k) { return std::log(k); });
    return logs;
  }
  std::vector<double> log_w_t() const { return log_weights(episodes, log_k_t()); }

  /// An episode that has ended keeps its last weight.
  double weight(const EpisodeSpan& episode, std::size_t t) const {
    double product = 1;
    for (std::size_t i = 0; i <= t && i < episode.length(); ++i) product *= k_t[episode.begin + i];
    return product;
  }
};

MadeSteps random_steps() {
  RandomStream random(7);
  MadeSteps made;
  for (int episode = 0; episode < 40; ++episode) {
    made.add(
        1 + random.below(9), [&] { return random.below(8) == 0 ? 0 : random.uniform(0.2, 3); },
        [&] { return random.normal(); });
  }
  return made;
}

/// Jiang and Li's recursion.
double literal_doubly_robust(const MadeSteps& made, std::size_t row, std::size_t end,
                             double gamma) {
  if (row == end) return 0;
  const double later = literal_doubly_robust(made, row + 1, end, gamma);
  return made.values.v_t[row] +
         made.k_t[row] * (made.r_t[row] + gamma * later - made.values.q_t[row]);
}

double literal_weighted(const MadeSteps& made, const std::vector<EpisodeSpan>& sample,
                        double gamma) {
  double value = 0;
  for (std::size_t t = 0; t < 10; ++t) {
    double all = 0;
    for (const EpisodeSpan& episode : sample) all += made.weight(episode, t);
    for (const EpisodeSpan& episode : sample) {
      if (t >= episode.length() || all == 0) continue;
      value += std::pow(gamma, t) * made.weight(episode, t) / all * made.r_t[episode.begin + t];
    }
  }
  return value;
}

double weighted_value(const MadeSteps& made, double gamma) {
  const std::vector<std::uint32_t> once(made.episodes.size(), 1);
  return WeightedSampling(made.episodes, made.r_t, made.log_w_t(), gamma)(once);
}

TEST_CASE("each episode's estimates are those of the papers") {
  const MadeSteps made = random_steps();
  const double gamma = GENERATE(0.0, 0.9, 1.0);
  const std::vector<double> log_w_t = made.log_w_t();
  const auto logged = logged_returns(made.episodes, made.r_t, gamma);
  const auto sampled = per_decision_returns(made.episodes, made.r_t, log_w_t, gamma);
  const auto direct = direct_returns(made.episodes, made.values);
  const auto robust = doubly_robust_returns(made.episodes, made.r_t, log_w_t, made.values, gamma);
  double weights = 0;
  double squares = 0;
  for (std::size_t i = 0; i < made.episodes.size(); ++i) {
    const EpisodeSpan& episode = made.episodes[i];
    double plain = 0;
    double weighted = 0;
    for (std::size_t t = 0; t < episode.length(); ++t) {
      plain += std::pow(gamma, t) * made.r_t[episode.begin + t];
      weighted += std::pow(gamma, t) * made.weight(episode, t) * made.r_t[episode.begin + t];
    }
    CHECK(logged[i] == Approx(plain));
    CHECK(sampled[i] == Approx(weighted));
    CHECK(direct[i] == made.values.v_t[episode.begin]);
    CHECK(robust[i] == Approx(literal_doubly_robust(made, episode.begin, episode.end, gamma)));
    weights += made.weight(episode, episode.length());
    squares += std::pow(made.weight(episode, episode.length()), 2);
  }
  CHECK(effective_sample_size(made.episodes, log_w_t) == Approx(weights * weights / squares));
}

TEST_CASE("weighted sampling of a resample is that of its episodes, repeats and all") {
  const MadeSteps made = random_steps();
  CHECK(weighted_value(made, 0.9) == Approx(literal_weighted(made, made.episodes, 0.9)));
  const WeightedSampling weighted(made.episodes, made.r_t, made.log_w_t(), 0.9);
  RandomStream random(1);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<std::uint32_t> counts(made.episodes.size());
    std::vector<EpisodeSpan> sample;
    for (int drawn = 0; drawn <= 2 * trial; ++drawn) {
      const std::size_t episode = random.below(counts.size());
      ++counts[episode];
      sample.push_back(made.episodes[episode]);
    }
    CHECK(weighted(counts) == Approx(literal_weighted(made, sample, 0.9)).margin(1e-12));
  }
}

TEST_CASE("weighted sampling sees the policy when every reward is 1") {
  const auto value_if_long_ones_weigh = [](double ratio) {
    const auto one = [] { return 1.0; };
    MadeSteps made;
    made.add(1, one, one);
    made.add(3, one, one);
    made.k_t[1] = ratio;
    return weighted_value(made, 1);
  };
  CHECK(value_if_long_ones_weigh(1) == Approx(2));
  CHECK(value_if_long_ones_weigh(3) == Approx(2.5));
  CHECK(value_if_long_ones_weigh(0) == Approx(1));
}

TEST_CASE("weights of long episodes neither overflow nor vanish") {
  const double ratio = GENERATE(4.0, 0.25);
  const auto same = [&] { return ratio; };
  MadeSteps made;
  made.add(20'000, same, [] { return 1.0; });
  made.add(20'000, same, [] { return 3.0; });
  const std::vector<double> log_w_t = made.log_w_t();
  CHECK(weighted_value(made, 1) == Approx(40'000));
  CHECK(effective_sample_size(made.episodes, log_w_t) == Approx(2));
  CHECK(std::isfinite(mean_of(per_decision_returns(made.episodes, made.r_t, log_w_t, 1))));
  CHECK(std::isfinite(
      mean_of(doubly_robust_returns(made.episodes, made.r_t, log_w_t, made.values, 1))));
}

TEST_CASE("the bootstrap interval of a mean of normal numbers is the textbook's") {
  RandomStream random(3);
  std::vector<double> numbers(400);
  for (double& number : numbers) number = 5 + 2 * random.normal();
  const auto mean = [&](EpisodeCounts counts) { return counted_mean(numbers, counts); };
  const Interval found = bootstrap(numbers.size(), 4000, random, {mean}).front();
  const double reach = 1.96 * deviation_of(numbers) / 20;
  CHECK(found.value == Approx(mean_of(numbers)));
  CHECK(found.high - found.value == Approx(reach).epsilon(0.08));
  CHECK(found.value - found.low == Approx(reach).epsilon(0.08));
}

TEST_CASE("Retrace's targets are the paper's sum of traced errors") {
  const MadeSteps made = random_steps();
  const auto& [q_t, v_t] = made.values;
  constexpr std::size_t kRows = 30;
  constexpr double kAfter = 0.7;
  std::vector<float> targets(kRows);
  retrace_targets(std::span(made.r_t).first(kRows), made.log_k_t(), q_t, v_t, kAfter, 0.9, targets);
  for (std::size_t t = 0; t < kRows; ++t) {
    double expected = q_t[t];
    for (std::size_t s = t; s < kRows; ++s) {
      double trace = std::pow(0.9, s - t);
      for (std::size_t i = t + 1; i <= s; ++i) trace *= std::min(1.0, made.k_t[i]);
      expected += trace * (made.r_t[s] + 0.9 * (s + 1 < kRows ? v_t[s + 1] : kAfter) - q_t[s]);
    }
    CHECK(targets[t] == Approx(expected).margin(1e-5));
  }
}

TEST_CASE("a row's emphasis sums the discounted weights of every start before it") {
  MadeSteps made;
  const auto one = [] { return 1.0; };
  made.add(4, one, one);
  made.add(2, one, one);
  made.k_t = {2, 3, 0, 2, 100, 0.5};
  const std::vector<double> plain{2, 3 + 0.5 * 3 * 2, 0, 2, 30, 0.5 + 0.5 * 0.5 * 30};
  const std::vector<float> found = emphasis_of(made.episodes, made.log_k_t(), 0.5);
  const double mean = std::accumulate(plain.begin(), plain.end(), 0.0) / 5;
  for (std::size_t row = 0; row < 6; ++row) CHECK(found[row] == Approx(plain[row] / mean));
}

TEST_CASE("a fit settles only once its values and its loss stand still") {
  const auto settles = [](const std::function<Settling::Reading(int)>& reading) {
    Settling settling(10, 0);
    for (int round = 0; round < 200 && !settling.is_settled(); ++round) {
      settling.add(reading(round));
    }
    return settling.is_settled();
  };
  CHECK(settles([](int round) { return Settling::Reading{1 - std::pow(0.9, round), 0, 1}; }));
  CHECK_FALSE(settles([](int round) { return Settling::Reading{0.002 * round, 0, 1}; }));
  CHECK_FALSE(settles([](int round) { return Settling::Reading{0, 0.002 * round, 1}; }));
  CHECK_FALSE(settles([](int round) { return Settling::Reading{0, 0, std::pow(0.97, round)}; }));

  // Noise that only a lower learning rate can calm.
  Settling noisy(1, 0);
  for (int round = 0; round < 20 && !noisy.is_settled(); ++round) {
    noisy.add({(round % 2 == 0 ? 0.1 : -0.1) * noisy.rate_share(), 0, 1});
  }
  CHECK(noisy.is_settled());
}

}  // namespace
}  // namespace rollq
