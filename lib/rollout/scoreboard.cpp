#include "lib/rollout/scoreboard.h"

#include <fmt/format.h>

#include <set>

#include "lib/core/statistics.h"

namespace rollq {
namespace {

/// More seats than this would crowd out other metrics.
constexpr std::size_t kMostSeatsWithWinRates = 16;

void tally_win(const Cast& cast, const EnvSpec& spec, std::span<const SeatResult> results,
               const SeatResult& own, Tallies& tallies) {
  bool has_won = true;
  std::set<std::string> opponents;
  for (const SeatResult& other : results) {
    if (other.seat == own.seat) continue;
    has_won &= own.earned > other.earned;
    const wire::PlayerT& player = cast.players()[other.player];
    opponents.insert(player.policy);
    if (player.age > 0) opponents.insert(fmt::format("{}/{}", player.policy, player.age));
  }
  const double won = has_won ? 1 : 0;
  const std::string name = "win_rate/" + cast.players()[own.player].policy;
  tallies.add(name, won);
  if (spec.seats.size() <= kMostSeatsWithWinRates) {
    tallies.add(name + "/as/" + spec.seats[own.seat].agent, won);
  }
  const std::string against = name + "/against/";
  for (const std::string& opponent : opponents) tallies.add(against + opponent, won);
}

}  // namespace

void Scoreboard::add_episode(const Cast& cast, const EnvSpec& spec,
                             std::span<const SeatResult> results, std::int32_t length,
                             const Metrics& metrics) {
  std::vector<double> all;
  std::vector<double> trained;
  for (const SeatResult& result : results) {
    const wire::PlayerT& player = cast.players()[result.player];
    all.push_back(result.earned);
    if (player.trains) trained.push_back(result.earned);
    if (spec.seats.size() > 1) tallies.add("return/" + player.policy, result.earned);
    if (player.trains && results.size() > 1) tally_win(cast, spec, results, result, tallies);
  }
  for (const auto& [name, value] : metrics) tallies.add("episode/" + name, value);
  if (trained.empty() && !scores_every_episode) return;
  finished.returns.push_back(all.empty() ? 0 : mean_of(trained.empty() ? all : trained));
  finished.lengths.push_back(length);
}

void Scoreboard::write_to(wire::FragmentT& fragment) const {
  fragment.episode_returns = finished.returns;
  fragment.episode_lengths = finished.lengths;
  fragment.steps = steps;
  fragment.moved_episodes = moved_episodes;
  fragment.interrupted_episodes = interrupted_episodes;
  tallies.write_to(fragment);
}

}  // namespace rollq
