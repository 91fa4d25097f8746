#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "tests/rollout/playing.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

struct Transition {
  std::vector<float> observation;
  float action = 0;
  float log_prob = 0;
  float reward = 0;
  bool terminated = false;
  bool truncated = false;
  /// Empty after a termination.
  std::vector<float> next;

  bool operator==(const Transition&) const = default;
};

using Episodes = std::map<std::int64_t, std::vector<Transition>>;

std::vector<float> row_at(const Column& column, std::size_t index) {
  const auto values = column.as<float>().subspan(index * column.row_size(), column.row_size());
  return {values.begin(), values.end()};
}

/// Reads rows as rows.h describes them.
void add_rows(Episodes& episodes, const Columns& rows, const Seat& seat) {
  check_rows(rows, seat);
  const Column& observations = rows.at(row::kObservation);
  const Column& actions = rows.at(row::kAction);
  std::size_t finals = 0;
  for (std::size_t i = 0; i < observations.rows(); ++i) {
    Transition step{row_at(observations, i),
                    actions.dtype() == DType::i32 ? static_cast<float>(actions.as<int>()[i])
                                                  : actions.as<float>()[i],
                    rows.get<float>(row::kLogProb)[i],
                    rows.get<float>(row::kReward)[i],
                    rows.get<std::uint8_t>(row::kTerminated)[i] != 0,
                    rows.get<std::uint8_t>(row::kTruncated)[i] != 0};
    if (step.truncated || rows.get<std::uint8_t>(row::kCut)[i] != 0) {
      step.next = row_at(rows.at(row::kFinalObservation), finals++);
    } else if (!step.terminated) {
      step.next = row_at(observations, i + 1);
    }
    episodes[rows.get<std::int64_t>(row::kEpisode)[i]].push_back(step);
  }
}

Episodes next_episodes(Playing& playing, int tasks = 1) {
  Episodes episodes;
  for (int task = 0; task < tasks; ++task) add_rows(episodes, playing.next_rows(), playing.seat);
  return episodes;
}

/// One episode, played on its own with nothing of lib/rollout but scale_action.
std::vector<Transition> play_alone(const Playing& playing, std::int64_t episode) {
  const std::uint64_t env = episode >> row::kEpisodeCountBits;
  const std::uint64_t number = episode - (env << row::kEpisodeCountBits);
  const std::uint64_t seed = derive_key(playing.request.seed, Purpose::episode, env, number);
  RandomStream noise(derive_key(playing.request.seed, Purpose::action, env, number));
  const auto group = make_env_group(playing.env, 1);
  EnvOutput out(group->spec(), 1);
  EnvActions actions(group->spec(), 1);
  const SeatOutput& seat = out.seats.front();
  group->reset({&seed, 1}, out);

  std::vector<Transition> steps;
  while (out.restarted[0] == 0) {
    Transition& step = steps.emplace_back(Transition{row_at(seat.observations, 0)});
    std::vector<float> seen = step.observation;
    playing.policy.filter.apply(seen, seen);
    std::int32_t choice = 0;
    LinearActor(playing.policy)
        .act({seen, {&noise, 1}}, {{&choice, 1}, {&step.action, 1}, {&step.log_prob, 1}});
    if (playing.policy.model.has_one_choice()) {
      step.action = static_cast<float>(actions.seats[0].as<std::int32_t>()[0] = choice);
    } else {
      scale_action(playing.seat.action, {&step.action, 1}, actions.seats[0].as<float>());
    }
    group->step(actions, out);
    step.reward = seat.rewards[0];
    step.terminated = seat.terminated[0] != 0;
    step.truncated = seat.truncated[0] != 0;
    if (step.terminated) break;
    step.next = row_at(step.truncated ? seat.final_observations : seat.observations, 0);
  }
  return steps;
}

bool finished(const std::vector<Transition>& episode) {
  return episode.back().terminated || episode.back().truncated;
}

std::string each_kind_of_env() {
  return GENERATE(as<std::string>(), "CartPole-v1", "Pendulum-v1", "Acrobot-v1");
}

TEST_CASE("rows hold exactly the transitions of episodes played one by one") {
  Playing playing(each_kind_of_env());
  playing.request.steps = 70;
  playing.request.complete_episodes = GENERATE(false, true);
  std::set<std::pair<bool, bool>> endings;
  for (const auto& [id, steps] : next_episodes(playing, 3)) {
    std::vector<Transition> expected = play_alone(playing, id);
    if (!playing.request.complete_episodes) expected.resize(steps.size());
    REQUIRE(steps == expected);
    endings.emplace(steps.back().terminated, steps.back().truncated);
  }
  CHECK(endings.contains({false, true}));
  CHECK(endings.contains({true, false}) == (playing.env.id == "CartPole-v1"));
  CHECK(endings.contains({false, false}) == !playing.request.complete_episodes);
}

TEST_CASE("a rollout split over tasks equals one long rollout") {
  Playing whole(each_kind_of_env());
  Playing split(whole.env.id);
  split.request.steps = GENERATE(1, 12, 20);
  CHECK(next_episodes(split, whole.request.steps / split.request.steps) == next_episodes(whole));
  CHECK(split.request.lane_state == whole.request.lane_state);
}

TEST_CASE("lanes joined in order equal one lane of all their environments") {
  Playing whole(each_kind_of_env());
  whole.request.complete_episodes = GENERATE(false, true);
  std::vector<Columns> lanes;
  for (const auto& [first, envs] : {std::pair(3, 2), std::pair(5, 3)}) {
    Playing lane(whole.env.id);
    lane.request.complete_episodes = whole.request.complete_episodes;
    lane.request.first_env = first;
    lane.request.envs = envs;
    lanes.push_back(lane.next_rows());
  }
  CHECK(concatenate(lanes) == whole.next_rows());
}

TEST_CASE("a rollout gives the same bytes again, and others for another seed") {
  Playing playing("CartPole-v1");
  const wire::FragmentT first = playing.roll();
  CHECK(playing.roll().rows == first.rows);
  CHECK(playing.roll().lane_state == first.lane_state);
  ++playing.request.seed;
  CHECK(playing.roll().rows != first.rows);
}

TEST_CASE("an episode that spans tasks is reported once, with its whole return") {
  Playing playing("Pendulum-v1");
  playing.request.steps = 7;
  Episodes episodes;
  std::multiset<std::pair<double, std::size_t>> reported;
  for (int task = 0; task < 7; ++task) {
    const wire::FragmentT fragment = playing.roll();
    for (std::size_t i = 0; i < fragment.episode_returns.size(); ++i) {
      reported.emplace(fragment.episode_returns[i], fragment.episode_lengths.at(i));
    }
    add_rows(episodes, playing.next_rows(), playing.seat);
  }
  decltype(reported) expected;
  for (const auto& [id, steps] : episodes) {
    double sum = 0;
    for (const Transition& step : steps) sum += step.reward;
    if (finished(steps)) expected.emplace(sum, steps.size());
  }
  CHECK(reported.size() == 10);
  CHECK(reported == expected);
}

TEST_CASE("complete_episodes finishes those episodes that start within steps, and no others") {
  Playing playing("Pendulum-v1");
  playing.request.complete_episodes = true;
  const auto [steps, episodes] = GENERATE(table<int, int>({{1, 1}, {20, 1}, {21, 2}}));
  playing.request.steps = steps;
  const Episodes first = next_episodes(playing);
  CHECK(std::ssize(first) == 5 * episodes);
  CHECK(next_episodes(playing).begin()->first == first.begin()->first + episodes);
}

TEST_CASE("an evaluation plays exactly the episodes asked for, to their ends") {
  const Playing playing("CartPole-v1");
  const int episodes = GENERATE(1, 300);
  const wire::FragmentT fragment = playing.evaluate(episodes, /*greedy=*/false);
  CHECK(std::ssize(fragment.episode_returns) == episodes);
  CHECK(std::ranges::equal(fragment.episode_returns, fragment.episode_lengths));
  CHECK(std::ranges::min(fragment.episode_lengths) >= 8);
  CHECK(fragment.rows.empty());
  CHECK(fragment.episode_returns == playing.evaluate(episodes, /*greedy=*/false).episode_returns);
}

TEST_CASE("evaluation episodes all differ, and greedy ones ignore the policy's noise") {
  Playing playing("Pendulum-v1");
  const auto greedy = playing.evaluate(300, /*greedy=*/true).episode_returns;
  CHECK(std::set(greedy.begin(), greedy.end()).size() == 300);
  CHECK(playing.evaluate(300, /*greedy=*/false).episode_returns != greedy);
  playing.policy.weights.set("actor.log_std", Column::of(std::vector{2.0F}));
  CHECK(playing.evaluate(300, /*greedy=*/true).episode_returns == greedy);
}

TEST_CASE("a continuous action is clipped to one and stretched over its bounds") {
  constexpr float kAny = std::numeric_limits<float>::infinity();
  const FlatSpace space = FlatSpace::box({0, 0, -2, -kAny, 1}, {10, 10, 2, kAny, kAny});
  std::vector<float> scaled(5);
  scale_action(space, std::vector<float>{0.5F, -3, 1.5F, 7, -4}, scaled);
  CHECK(scaled == std::vector<float>{7.5F, 0, 2, 7, 1});
}

TEST_CASE("a rollout can be abandoned after any step") {
  int steps = 0;
  const auto stop_at_third = [&] {
    if (++steps == 3) throw Error("cancelled");
  };
  CHECK_THROWS_WITH(Playing("CartPole-v1").roll(stop_at_third), "cancelled");
  CHECK(steps == 3);
}

TEST_CASE("a policy that gives NaN is named, with the step") {
  Playing playing(each_kind_of_env());
  playing.policy.version = 4;
  Column matrix = playing.policy.weights.at("actor.0.weight");
  matrix.as<float>().back() = std::nanf("");
  CHECK_THROWS_WITH(playing.roll(), says("the policy's") && says("step 0") && says("version 4"));
}

TEST_CASE("a request that is out of range or does not fit is refused by name") {
  Playing playing("CartPole-v1");
  wire::RolloutT& request = playing.request;
  std::string cause;
  SECTION("no environments") {
    request.envs = 0;
    cause = "envs is 0";
  }
  SECTION("too many rows") {
    request.steps = 1 << 30;
    cause = "steps is 1073741824";
  }
  SECTION("a negative place") {
    request.first_env = -1;
    cause = "first_env is -1";
  }
  SECTION("no environment") {
    request.env.reset();
    cause = "no environment";
  }
  SECTION("an unknown environment") {
    request.env->id = "Pong";
    cause = "'Pong'";
  }
  SECTION("another policy") {
    request.env->id = "Acrobot-v1";
    cause = "has 6 inputs";
  }
  SECTION("another lane's state") {
    playing.next_rows();
    ++request.first_env;
    cause = "environment 3 where 4";
  }
  CHECK_THROWS_AS(playing.roll(), FormatError);
  CHECK_THROWS_WITH(playing.roll(), says(cause));
}

}  // namespace
}  // namespace rollq
