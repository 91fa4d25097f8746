#include "consumer/pinned_lanes.h"

#include "lib/core/error.h"
#include "tests/rollout/playing.h"
#include "tests/support/catch.h"

namespace rollq {

TEST_CASE("a pinned lane's task that comes again gets the same answer and steps nothing") {
  Playing playing("CartPole-v1");
  LinearActor actor(playing.policy);
  const LoadedPolicy loaded{&playing.policy, &actor};
  int steps = 0;
  const SamplingTools tools{{&loaded, 1}, [&] { ++steps; }};
  PinnedLanes lanes;
  const auto run_turn = [&](std::int64_t turn) {
    playing.request.turn = turn;
    return lanes.run("driver", playing.request, tools);
  };

  const Bytes first = run_turn(0);
  CHECK((run_turn(0) == first));
  CHECK(steps == playing.request.steps);
  run_turn(1);
  CHECK_THROWS_AS(run_turn(0), UnavailableError);
  lanes.keep_only({"driver"});
  run_turn(1);
  CHECK(steps == 2 * playing.request.steps);
  lanes.keep_only({"another"});
  run_turn(1);
  CHECK(steps == 3 * playing.request.steps);
}

}  // namespace rollq
