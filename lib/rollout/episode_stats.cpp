#include "lib/rollout/episode_stats.h"

#include <fmt/format.h>

#include <set>

#include "lib/core/statistics.h"

namespace rollq {
namespace {

/// More seats than this would crowd out other metrics.
constexpr std::size_t kMaxSeatsWithWinRates = 16;

void tally_win(const PolicyMapping& mapping, const EnvSpec& spec,
               std::span<const SeatResult> results, const SeatResult& own,
               MetricSums& metric_sums) {
  bool has_won = true;
  std::set<std::string> opponents;
  for (const SeatResult& other : results) {
    if (other.seat == own.seat) continue;
    has_won &= own.earned > other.earned;
    const wire::PlayerT& player = mapping.players()[other.player];
    opponents.insert(player.policy);
    if (player.age > 0) opponents.insert(fmt::format("{}/{}", player.policy, player.age));
  }
  const double won = has_won ? 1 : 0;
  const std::string name = "win_rate/" + mapping.players()[own.player].policy;
  metric_sums.add(name, won);
  if (spec.seats.size() <= kMaxSeatsWithWinRates) {
    metric_sums.add(name + "/as/" + spec.seats[own.seat].agent, won);
  }
  const std::string against = name + "/against/";
  for (const std::string& opponent : opponents) metric_sums.add(against + opponent, won);
}

}  // namespace

void EpisodeStats::add_episode(const PolicyMapping& mapping, const EnvSpec& spec,
                               std::span<const SeatResult> results, std::int32_t length,
                               const Metrics& metrics) {
  std::vector<double> all;
  std::vector<double> trained;
  for (const SeatResult& result : results) {
    const wire::PlayerT& player = mapping.players()[result.player];
    all.push_back(result.earned);
    if (player.trains) trained.push_back(result.earned);
    if (spec.seats.size() > 1) metric_sums.add("return/" + player.policy, result.earned);
    if (player.trains && results.size() > 1) tally_win(mapping, spec, results, result, metric_sums);
  }
  for (const auto& [name, value] : metrics) metric_sums.add("episode/" + name, value);
  if (trained.empty() && !scores_every_episode) return;
  finished.returns.push_back(all.empty() ? 0 : mean_of(trained.empty() ? all : trained));
  finished.lengths.push_back(length);
}

void EpisodeStats::write_to(wire::FragmentT& fragment) const {
  fragment.episode_returns = finished.returns;
  fragment.episode_lengths = finished.lengths;
  fragment.steps = steps;
  fragment.moved_episodes = moved_episodes;
  fragment.interrupted_episodes = interrupted_episodes;
  metric_sums.write_to(fragment);
}

}  // namespace rollq
