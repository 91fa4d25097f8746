#include "tests/ope/tabular.h"

#include <cmath>
#include <numeric>

#include "lib/batch/rows.h"
#include "lib/core/random.h"

namespace rollq {
namespace {

enum Move : std::uint8_t { climb, rest, leap };

constexpr int kTop = Ladder::kRungs - 1;
constexpr int kFallen = Ladder::kRungs;
constexpr double kRewardNoise = 0.5;

double mean_reward(int rung, int action) { return 0.4 + 0.3 * rung + (action == rest ? 0.1 : 0); }

/// Of each rung, and then of falling off.
std::array<double, Ladder::kRungs + 1> odds_after(int rung, int action, bool falls) {
  std::array<double, Ladder::kRungs + 1> odds{};
  if (action == climb) {
    odds[std::min(rung + 1, kTop)] += 0.8;
    odds[rung] += 0.2;
  } else if (action == rest) {
    odds[std::max(rung - 2, 0)] += rung == kTop ? 0.1 : 0.7;
    odds[rung] += rung == kTop ? 0.9 : 0.3;
  } else {
    odds[kFallen] = !falls ? 0 : (rung == 0 ? 0.05 : 0.4);
    std::fill_n(odds.begin(), Ladder::kRungs, (1 - odds[kFallen]) / Ladder::kRungs);
  }
  return odds;
}

int draw_from(std::span<const double> odds, RandomStream& random) {
  double left = random.uniform();
  int index = 0;
  for (; index + 1 < std::ssize(odds) && left >= odds[index]; ++index) left -= odds[index];
  return index;
}

void add_one_hot(std::vector<float>& observations, int rung) {
  for (int i = 0; i < Ladder::kRungs; ++i) observations.push_back(i == rung ? 1 : 0);
}

}  // namespace

Ladder::Table Ladder::climber() {
  return {{{0, 0, 1}, {1, 0, 0}, {1, 0, 0}, {1, 0, 0}, {1, 0, 0}, {0, 1, 0}}};
}

Ladder::Table Ladder::wanderer() {
  return {{{0.1, 0.4, 0.5},
           {0.5, 0.3, 0.2},
           {0.5, 0.2, 0.3},
           {0.5, 0.3, 0.2},
           {0.5, 0.1, 0.4},
           {0.1, 0.5, 0.4}}};
}

Ladder::Table Ladder::legal(Table policy) const {
  for (int rung = 0; masked && rung < kRungs; rung += 2) {
    auto& odds = policy[rung];
    odds[rest] = 0;
    const double sum = std::accumulate(odds.begin(), odds.end(), 0.0);
    for (double& odd : odds) odd /= sum;
  }
  return policy;
}

double Ladder::value(const Table& policy, double gamma) const {
  std::array<double, kRungs + 1> later{};
  for (int left = 1; left <= time_limit; ++left) {
    std::array<double, kRungs + 1> now{};
    for (int rung = 0; rung < kRungs; ++rung) {
      for (int action = 0; action < kActions; ++action) {
        const auto odds = odds_after(rung, action, falls);
        const double future = std::inner_product(odds.begin(), odds.end(), later.begin(), 0.0);
        now[rung] += policy[rung][action] * (mean_reward(rung, action) + gamma * future);
      }
    }
    later = now;
  }
  return (later[0] + later[1]) / 2;
}

Log Ladder::log(const Table& policy, int episodes, std::uint64_t seed) const {
  RandomStream random(seed);
  std::vector<float> observations, finals, log_probs, rewards;
  std::vector<std::int32_t> actions;
  std::vector<std::int64_t> numbers;
  Bytes terminated, truncated, masks;
  for (int episode = 0; episode < episodes; ++episode) {
    int rung = static_cast<int>(random.below(2));
    for (int t = 0; t < time_limit && rung != kFallen; ++t) {
      const int action = draw_from(policy[rung], random);
      add_one_hot(observations, rung);
      masks.insert(masks.end(), {1, static_cast<std::uint8_t>(rung % 2), 1});
      actions.push_back(action);
      log_probs.push_back(static_cast<float>(std::log(policy[rung][action])));
      rewards.push_back(static_cast<float>(mean_reward(rung, action) +
                                           random.uniform(-kRewardNoise, kRewardNoise)));
      numbers.push_back(episode);
      rung = draw_from(odds_after(rung, action, falls), random);
      terminated.push_back(rung == kFallen ? 1 : 0);
      truncated.push_back(rung != kFallen && t + 1 == time_limit ? 1 : 0);
    }
    if (rung != kFallen) add_one_hot(finals, rung);
  }
  const FlatSpace seen = FlatSpace::box(std::vector(kRungs, 0.0F), std::vector(kRungs, 1.0F));
  Log log{{"agent", seen, FlatSpace::discrete(kActions), 1, masked}};
  const std::int64_t rows = std::ssize(actions);
  log.rows.set(row::kObservation, Column::of(observations, {rows, kRungs}));
  log.rows.set(row::kAction, Column::of(actions));
  log.rows.set(row::kLogProb, Column::of(log_probs));
  log.rows.set(row::kReward, Column::of(rewards));
  log.rows.set(row::kEpisode, Column::of(numbers));
  log.rows.add<std::int32_t>(row::kAgent, {rows});
  log.rows.add<std::int32_t>(row::kPolicy, {rows});
  log.rows.set(row::kTerminated, Column::of(terminated));
  log.rows.set(row::kTruncated, Column::of(truncated));
  log.rows.add<std::uint8_t>(row::kCut, {rows});
  log.rows.set(row::kFinalObservation, Column::of(finals, {std::ssize(finals) / kRungs, kRungs}));
  if (masked) log.rows.set(row::kMask, Column::of(masks, {rows, kActions}));
  check_rows(log.rows, log.seat);
  return log;
}

Policy table_policy(const Ladder::Table& table, Head head) {
  Policy policy{
      .model = {.inputs = {{.size = Ladder::kRungs}}, .heads = {{head, Ladder::kActions}}}};
  const auto weights =
      policy.weights.add<float>("actor.0.weight", {Ladder::kActions, Ladder::kRungs});
  policy.weights.add<float>("actor.0.bias", {Ladder::kActions});
  for (int rung = 0; rung < Ladder::kRungs; ++rung) {
    for (int action = 0; action < Ladder::kActions; ++action) {
      weights[action * Ladder::kRungs + rung] =
          static_cast<float>(std::log(table[rung][action] + 1e-9));
    }
  }
  return policy;
}

}  // namespace rollq
