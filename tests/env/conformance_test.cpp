// What every built-in environment must do. tests/python/test_gymnasium.py checks their physics.
#include <algorithm>
#include <numeric>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/env/registry.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

constexpr int kTimeLimit = 25;

EnvSettings short_episodes(const std::string& id) {
  const std::string no_sleep = id == "Sleep-v0" ? R"(, "step_ms": 0)" : "";
  return {id, R"({"max_episode_steps": )" + std::to_string(kTimeLimit) + no_sleep + "}"};
}

/// A group under random play. All that an environment gets comes from its own first seed.
struct Table {
  Table(const std::string& id, const std::vector<std::uint64_t>& seeds)
      : group(make_env_group(short_episodes(id), seeds.size())),
        actions(group->spec(), seeds.size()),
        out(group->spec(), seeds.size()) {
    for (const std::uint64_t seed : seeds) streams.emplace_back(derive_key(seed, Purpose::action));
    group->reset(seeds, out);
  }

  void step() {
    const FlatSpace& space = group->spec().seats.front().action;
    for (std::size_t env = 0; env < streams.size(); ++env) {
      actions.next_seeds[env] = streams[env].bits();
      if (space.kind == FlatSpace::Kind::discrete) {
        actions.seats[0].as<std::int32_t>()[env] = streams[env].below(space.choices);
      }
      for (std::size_t i = 0; i < space.low.size(); ++i) {
        actions.seats[0].as<float>()[env * space.size() + i] =
            streams[env].uniform(space.low[i], space.high[i]);
      }
    }
    group->step(actions, out);
  }

  const SeatOutput& seat() const { return out.seats.front(); }

  std::vector<float> observation(std::size_t env, bool final = false) const {
    const Column& column = final ? seat().final_observations : seat().observations;
    const auto row = column.as<float>().subspan(env * column.row_size(), column.row_size());
    return {row.begin(), row.end()};
  }

  /// All that one environment shows over the next steps.
  std::vector<float> story(std::size_t env) {
    std::vector<float> all = observation(env);
    for (int t = 0; t < 3 * kTimeLimit; ++t) {
      step();
      std::ranges::copy(observation(env), std::back_inserter(all));
      all.push_back(seat().rewards[env]);
      all.push_back(seat().terminated[env]);
      all.push_back(seat().truncated[env]);
    }
    return all;
  }

  std::unique_ptr<EnvGroup> group;
  EnvActions actions;
  EnvOutput out;
  std::vector<RandomStream> streams;
};

std::string each_env() {
  const std::vector<std::string> ids = env_ids();
  return GENERATE_COPY(from_range(ids));
}

bool within(const FlatSpace& space, const std::vector<float>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!(values[i] >= space.low[i] && values[i] <= space.high[i])) return false;
  }
  return values.size() == space.size();
}

TEST_CASE("an episode depends on its seed and actions, not on its place in a group") {
  const std::string id = each_env();
  CAPTURE(id);
  CHECK(Table(id, {7}).story(0) == Table(id, {1, 2, 7}).story(2));
  CHECK(Table(id, {7}).story(0) != Table(id, {8}).story(0));
}

TEST_CASE("observations stay in their space, and episodes end once, by the time limit") {
  const std::string id = each_env();
  CAPTURE(id);
  Table table(id, {1, 2, 3, 4, 5, 6});
  const FlatSpace& space = table.group->spec().seats.front().observation;
  std::vector<int> lengths(6);
  int truncations = 0;
  for (int t = 0; t < 8 * kTimeLimit; ++t) {
    table.step();
    for (std::size_t env = 0; env < lengths.size(); ++env) {
      const bool terminated = table.seat().terminated[env] != 0;
      const bool truncated = table.seat().truncated[env] != 0;
      REQUIRE(table.seat().acts[env] == 1);
      REQUIRE(within(space, table.observation(env)));
      REQUIRE(truncated == (++lengths[env] == kTimeLimit && !terminated));
      REQUIRE((table.out.restarted[env] != 0) == (terminated || truncated));
      if (table.out.restarted[env] == 0) continue;
      REQUIRE(within(space, table.observation(env, /*final=*/true)));
      REQUIRE(table.observation(env) == Table(id, {table.actions.next_seeds[env]}).observation(0));
      truncations += truncated;
      lengths[env] = 0;
    }
  }
  CHECK(truncations > 0);
}

TEST_CASE("a loaded group goes on exactly as the saved one") {
  const std::string id = each_env();
  CAPTURE(id);
  Table original(id, {1, 2});
  REQUIRE(original.group->spec().saves_state);
  for (int t = 0; t < kTimeLimit + 7; ++t) original.step();

  Table copy(id, {3, 4});
  copy.streams = original.streams;
  copy.group->load(decode_columns(encode_columns(original.group->save())), copy.out);
  CHECK(copy.story(1) == original.story(1));
}

TEST_CASE("an environment that does not step stays as it is") {
  const std::string id = each_env();
  CAPTURE(id);
  Table table(id, {1, 2});
  table.actions.stepping[0] = 0;
  for (int t = 0; t < 2 * kTimeLimit; ++t) {
    table.step();
    REQUIRE(table.seat().rewards[0] == 0);
    REQUIRE(table.out.restarted[0] == 0);
  }
  table.actions.stepping[0] = 1;
  Table fresh(id, {1});
  table.streams[0] = fresh.streams[0];
  CHECK(table.story(0) == fresh.story(0));
}

TEST_CASE("a state of another environment, size or time limit is refused") {
  const std::string id = each_env();
  CAPTURE(id);
  Table table(id, {1, 2});
  const std::string other = id == "CartPole-v1" ? "CartPole-v0" : "CartPole-v1";
  CHECK_THROWS_WITH(table.group->load(Table(other, {1, 2}).group->save(), table.out), says(other));
  CHECK_THROWS_AS(table.group->load(Table(id, {1}).group->save(), table.out), FormatError);

  Columns late = table.group->save();
  late.set("elapsed", Column::of(std::vector<std::int32_t>{0, kTimeLimit}));
  CHECK_THROWS_WITH(table.group->load(late, table.out), says("time limit of 25"));
}

TEST_CASE("a choice outside the action space is refused") {
  Table table("CartPole-v1", {1});
  table.actions.seats[0].as<std::int32_t>()[0] = GENERATE(-1, 2);
  CHECK_THROWS_WITH(table.group->step(table.actions, table.out), says("Discrete(2)"));
}

TEST_CASE("Sleep-v0 pays for the action that its cue names") {
  std::vector<std::uint64_t> seeds(32);
  std::iota(seeds.begin(), seeds.end(), 0);
  Table table("Sleep-v0", seeds);
  table.step();
  int positive_cues = 0;
  for (std::size_t env = 0; env < seeds.size(); ++env) {
    const int wanted = table.observation(env)[0] > 0 ? 1 : 0;
    CHECK(table.seat().rewards[env] == (table.actions.seats[0].as<std::int32_t>()[env] == wanted));
    positive_cues += wanted;
  }
  CHECK(positive_cues % 32 != 0);
}

}  // namespace
}  // namespace rollq
