#include "lib/core/error.h"
#include "tests/rollout/games.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// A pinned lane with the driver's part played by the test, and workers that each keep their own
/// environments.
struct MovingLane : GameLane {
  MovingLane(const GameRules& rules_of_all, int steps)
      : GameLane(rules_of_all, steps), rules(rules_of_all) {
    request.pinned = true;
    request.history_limit = 1 << 20;
  }

  KeptLane new_worker() {
    KeptLane worker;
    worker.live.emplace(std::make_unique<LedgerGame>(rules, 4, ledger), 4);
    return worker;
  }

  wire::FragmentT roll_on(KeptLane& worker, bool sends_history = true) {
    wire::RolloutT sent = request;
    sent.has_history = sends_history;
    if (sends_history) history.append_to(sent.history, sent.history_sizes);
    const LoadedPolicy loaded{&policy, &actor};
    SamplingTools tools{{&loaded, 1}};
    rebuilt_steps = 0;
    tools.on_rebuild = [&](std::int64_t steps, std::int64_t total) {
      REQUIRE(steps == ++rebuilt_steps);
      steps_to_rebuild = total;
    };
    wire::FragmentT fragment = run_rollout(sent, tools, &worker);
    request.lane_state = fragment.lane_state;
    history.extend(fragment.history_part, fragment.history_needed);
    return fragment;
  }

  GameRules rules;
  LaneHistory history;
  std::int64_t rebuilt_steps = 0;
  std::int64_t steps_to_rebuild = 0;
};

}  // namespace

TEST_CASE("a lane gives the same fragments however it moves between workers") {
  const int seed = GENERATE(range(0, 60));
  RandomStream random(seed);
  const auto one_in = [&](int count) { return random.below(count) == 0; };
  const GameRules rules{.seats = 1 + static_cast<int>(random.below(3)),
                        .shortest = 5,
                        .longest = one_in(2) ? 7 : 60,
                        .heeds_actions = true,
                        .resets_some = !one_in(3),
                        .has_lives = one_in(4)};
  const int steps = 1 + static_cast<int>(random.below(12));
  MovingLane still(rules, steps);
  MovingLane moving(rules, steps);
  still.request.complete_episodes = moving.request.complete_episodes = one_in(4);
  std::vector<KeptLane> workers(3);
  std::int64_t rebuilt = 0;
  for (int turn = 0; turn < 40; ++turn) {
    KeptLane& worker = workers[random.below(3)];
    if (!worker.live || one_in(6)) worker = moving.new_worker();
    const wire::FragmentT expected = still.roll_on(still.kept, /*sends_history=*/false);
    const wire::FragmentT fragment = moving.roll_on(worker);
    CAPTURE(seed, turn);
    REQUIRE(fragment.irreproducible.empty());
    REQUIRE(fragment.moved_episodes == 0);
    REQUIRE((fragment.rows == expected.rows));
    REQUIRE((fragment.lane_state == expected.lane_state));
    REQUIRE(fragment.episode_returns == expected.episode_returns);
    REQUIRE(still.rebuilt_steps == 0);
    rebuilt += moving.rebuilt_steps;
  }
  CHECK(rebuilt > 0);
}

TEST_CASE("a lane's state does not grow with its episodes, and its history ends with them") {
  MovingLane lane({.shortest = 500, .longest = 500}, 10);
  const std::size_t first = lane.roll_on(lane.kept).lane_state.size();
  for (int turn = 2; turn <= 50; ++turn) {
    REQUIRE(lane.roll_on(lane.kept, false).lane_state.size() == first);
    REQUIRE(lane.history.size() == turn);
  }
  lane.roll_on(lane.kept, false);
  CHECK(lane.history.size() == 2);
}

TEST_CASE("a worker that has played a lane before repeats only what it has missed") {
  MovingLane lane({.shortest = 500, .longest = 500, .heeds_actions = true}, 10);
  for (int turn = 0; turn < 20; ++turn) lane.roll_on(lane.kept);
  KeptLane other = lane.new_worker();
  CHECK_THROWS_AS(lane.roll_on(other, /*sends_history=*/false), UnavailableError);
  lane.roll_on(other);
  CHECK(std::pair(lane.rebuilt_steps, lane.steps_to_rebuild) == std::pair(200L, 200L));
  lane.roll_on(other);
  CHECK(lane.roll_on(lane.kept).irreproducible.empty());
  CHECK(std::pair(lane.rebuilt_steps, lane.steps_to_rebuild) == std::pair(20L, 20L));
}

TEST_CASE("a rebuilt episode that differs is truncated, and the fragment says so") {
  MovingLane lane({.seats = 1, .shortest = 50, .longest = 50, .heeds_actions = true}, 10);
  const bool is_between_episodes = lane.request.complete_episodes = GENERATE(false, true);
  lane.roll_on(lane.kept);
  lane.rules.heeds_actions = false;
  KeptLane other = lane.new_worker();
  const wire::FragmentT fragment = lane.roll_on(other);
  CHECK_THAT(fragment.irreproducible, says("instance 0 differed"));
  CHECK(fragment.moved_episodes == (is_between_episodes ? 0 : 4));
  KeptLane third = lane.new_worker();
  CHECK(lane.roll_on(third).irreproducible.empty());
}

TEST_CASE("past its limit a history is dropped, until the long episodes have ended") {
  MovingLane lane({.shortest = 300, .longest = 300}, 10);
  lane.request.history_limit = 10 * std::ssize(lane.roll_on(lane.kept).history_part);
  for (int turn = 1; turn < 20; ++turn) lane.roll_on(lane.kept);
  CHECK(lane.history.size() == 0);
  const bool waits_for_the_end = GENERATE(false, true);
  for (int turn = 20; waits_for_the_end && turn < 33; ++turn) lane.roll_on(lane.kept);
  KeptLane other = lane.new_worker();
  const wire::FragmentT fragment = lane.roll_on(other);
  CHECK(fragment.moved_episodes == (waits_for_the_end ? 0 : 4));
  CHECK((fragment.irreproducible.find("longer than the history") == std::string::npos) ==
        waits_for_the_end);
}

TEST_CASE("a history that is cut short is refused") {
  MovingLane lane({}, 3);
  wire::FragmentT fragment = lane.roll_on(lane.kept);
  CHECK_THROWS_AS(LaneHistory().extend(fragment.history_part, 2), FormatError);
  CHECK_THROWS_AS(LaneHistory(fragment.history_part, std::vector{1L << 40}), FormatError);
}

}  // namespace rollq
