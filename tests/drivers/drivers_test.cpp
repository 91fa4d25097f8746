// ROLLQ_SCHEDULES=10000 plays the whole grid of extra workers.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/program.h"
#include "tests/drivers/fake_work.h"
#include "tests/drivers/simulation.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using Worker = FakeCluster::Worker;

struct Extra {
  const char* name;
  Traits traits;
  bool freezes = false;
};

const std::vector<Extra> kExtras = {
    {"1.2x slower", {1.2}},
    {"1.5x slower", {1.5}},
    {"2x slower", {2}},
    {"3x slower", {3}},
    {"10x slower", {10}},
    {"100x slower", {100}},
    {"10x slower, with 4 slots", {.slowness = 10, .slots = 4}},
    {"100 ms away", {.round_trip = 0.1}},
    {"frozen", {}, true},
    {"hanging", {.flaw = Flaw::hangs}},
    {"failing", {.flaw = Flaw::fails}},
    {"damaging", {.flaw = Flaw::damages}},
};

struct Cell {
  Workload workload;
  int workers = 0;
};

std::vector<Cell> grid() {
  std::vector<Cell> cells;
  for (const double task : {0.002, 0.1, 10.0}) {
    for (const int lanes : {1, 4, 12}) {
      for (const int lag : {0, 1, 2}) {
        for (const int workers : {1, 3, 4, 12}) {
          for (const double update : {0.1, 0.8}) {
            const double batch = task * std::max(1.0, 1.0 * lanes / workers);
            cells.push_back({{.lanes = lanes,
                              .lag = lag,
                              .task_seconds = task,
                              .update_seconds = update * batch},
                             workers});
          }
        }
      }
    }
  }
  return cells;
}

/// The rate of 120 updates or more from 10 s after `extra` joins, as a share of the rate before.
double share_of_rate_with(const Cell& cell, const Extra& extra, std::uint64_t seed) {
  Simulation simulation(cell.workload, seed);
  join_several(simulation, cell.workers);
  simulation.measure_rate(0, 6);
  const double before = simulation.measure_rate(0, 36);
  Worker& worker = simulation.cluster.join(extra.traits);
  if (extra.freezes) {
    simulation.run_for(0.05);
    simulation.cluster.freeze(worker, 1e6);
  }
  // A fast job gets less time than is promised, as playing all of it would take long.
  const std::int64_t joined_at = simulation.updates();
  for (int half = 0; half < 20 && simulation.updates() < joined_at + 100; ++half) {
    simulation.run_for(0.5);
  }
  const double after = simulation.measure_rate(0.3, 120);
  REQUIRE(simulation.broken_promise().empty());
  return after / before;
}

std::string describe(const Cell& cell) {
  const Workload& load = cell.workload;
  return fmt::format("task {} s, update {:.2g} s, {} lanes, lag {}, cap {}, {} workers",
                     load.task_seconds, load.update_seconds, load.lanes, load.lag, load.max_tasks,
                     cell.workers);
}

double steady_rate(Simulation& simulation) {
  simulation.measure_rate(10, 12);
  return simulation.measure_rate(0, 120);
}

}  // namespace

TEST_CASE("without faults each task is published once") {
  const int lag = GENERATE(0, 1, 2);
  const int workers = GENERATE(1, 4, 9);
  const double task = GENERATE(0.002, 30.0);
  Simulation simulation({.lag = lag, .evaluate_every = 5, .task_seconds = task, .updates = 20}, 1);
  join_several(simulation, workers, {.round_trip = 0.1});
  simulation.run_for(1e4);
  CAPTURE(lag, workers, task, simulation.broken_promise());
  CHECK(simulation.is_done());
  CHECK(simulation.copies_per_task() == 1);
}

TEST_CASE("one more worker never hurts", "[extra]") {
  const std::vector<Cell> cells = grid();
  // A stride with no factor in common with the grid's sides meets every value of each.
  const std::size_t stride = environment_variable("ROLLQ_SCHEDULES").empty() ? 37 : 1;
  double worst = 1;
  for (std::size_t at = 0; at < cells.size() * kExtras.size(); at += stride) {
    const Cell& cell = cells[at / kExtras.size()];
    const Extra& extra = kExtras[at % kExtras.size()];
    INFO(describe(cell) << ", and one " << extra.name);
    const double share = share_of_rate_with(cell, extra, at);
    CHECK(share >= 0.95);
    worst = std::min(worst, share);
  }
  if (stride == 1) WARN("the worst share of the earlier rate is " << worst);
}

TEST_CASE("a slow newcomer with many slots is barred before its first long task ends") {
  const int lag = GENERATE(0, 1, 2);
  const Cell cell{{.lanes = 1, .lag = lag, .task_seconds = 10, .update_seconds = 1}, 4};
  CAPTURE(lag);
  CHECK(share_of_rate_with(cell, {"slow", {.slowness = 10, .slots = 4}}, 1) >= 0.95);
}

TEST_CASE("a late worker takes no part of a cap that the others can fill") {
  const int cap = GENERATE(1, 2, 4);
  const Cell cell{{.max_tasks = cap, .task_seconds = 0.05, .update_seconds = 0.3}, cap};
  CHECK(share_of_rate_with(cell, {"late", {20}}, 1) >= 0.95);
}

TEST_CASE("equal workers all stay in use, though tasks vary") {
  const int lag = GENERATE(0, 1);
  const int workers = GENERATE(3, 8, 9);
  const auto [noise, larger_lanes] = GENERATE(table<double, int>({{0.1, 0}, {0.6, 0}, {0.02, 3}}));
  Simulation simulation({.lanes = 8, .lag = lag, .larger_lanes = larger_lanes, .noise = noise}, 1);
  join_several(simulation, workers);
  int slots = 0;
  constexpr int kLooks = 100;
  for (int look = 0; look < kLooks; ++look) {
    simulation.run_for(0.3);
    slots += simulation.status().slots;
  }
  CAPTURE(lag, workers, noise, larger_lanes);
  CHECK(slots >= 0.98 * kLooks * workers);
  CHECK(simulation.copies_per_task() < 1.05);
}

TEST_CASE("many somewhat slower workers are used beside a fast one") {
  const int lag = GENERATE(0, 1);
  const double slowness = GENERATE(1.3, 2.0, 5.0);
  Simulation slow_alone({.lanes = 16, .lag = lag}, 1);
  join_several(slow_alone, 16, {slowness});
  Simulation mixed({.lanes = 16, .lag = lag}, 1);
  mixed.cluster.join({});
  mixed.run_for(5);
  join_several(mixed, 16, {slowness});
  CAPTURE(lag, slowness);
  CHECK(steady_rate(mixed) >= 0.95 * steady_rate(slow_alone));
}

TEST_CASE("a late worker does spare copies, and is taken back when it keeps up") {
  const double task = GENERATE(0.01, 2.0);
  Simulation simulation({.lag = 0, .task_seconds = task}, 1);
  join_several(simulation, 3);
  Worker& fourth = simulation.cluster.join({10});
  const double without = steady_rate(simulation);
  CHECK_THAT(notes_of(simulation), says("worker w3 is late"));
  CHECK(fourth.rollouts <= 2);
  fourth.traits.slowness = 1;
  CHECK(steady_rate(simulation) > 1.8 * without);
  CHECK(notes_of(simulation).empty());
}

TEST_CASE("a late worker does the work once the others have gone") {
  const double absence = GENERATE(0.0, 100.0);
  Simulation simulation({.updates = 200}, 1);
  Worker& fast = simulation.cluster.join({});
  Worker& slow = simulation.cluster.join({20});
  simulation.run_for(10);
  REQUIRE_THAT(notes_of(simulation), says("worker w1 is late"));
  simulation.cluster.freeze(slow, absence);
  simulation.cluster.kill(fast);
  simulation.run_for(absence + 20);
  const int before = slow.rollouts;
  simulation.run_for(20);
  CHECK(slow.rollouts >= before + 9);
}

TEST_CASE("a task that kills its workers is given up after the stated tries") {
  const std::int64_t poison = GENERATE(0, 41);
  const double task = GENERATE(0.05, 20.0);
  Simulation simulation({.task_seconds = task, .updates = 20}, 1);
  simulation.cluster.poison = poison;
  join_several(simulation, 16);
  simulation.run_for(1000);
  CAPTURE(poison, task);
  CHECK_THAT(simulation.failure(), says("given up after 5 tries"));
  CHECK_THAT(simulation.failure(), says("stopped answering"));
  CHECK(simulation.cluster.losses(poison) >= kMaxTaskLosses);
  // More may die in the seconds that it takes to miss the fifth.
  CHECK(simulation.cluster.losses(poison) <= kMaxTaskLosses + 3);
}

TEST_CASE("tasks that are handed back cost no tries") {
  Simulation simulation({.lanes = 1, .lag = 0, .task_seconds = 30, .updates = 1}, 1);
  for (int turn = 0; turn < 4 * kMaxTaskLosses; ++turn) {
    Worker& worker = simulation.cluster.join({});
    simulation.run_for(3);
    simulation.cluster.drain(worker, true);
    simulation.run_for(10);
  }
  simulation.cluster.join({});
  simulation.run_for(31);
  CHECK(simulation.most_attempts() == 4 * kMaxTaskLosses + 1);
  CHECK(simulation.is_done());
}

TEST_CASE("a job fails only when every worker that could run it has") {
  Simulation simulation({}, 1);
  join_several(simulation, 3, {.flaw = Flaw::fails});
  Worker& good = simulation.cluster.join({});
  simulation.run_for(30);
  CHECK(simulation.updates() > 50);
  CHECK_THAT(notes_of(simulation), says("worker w0 is set aside: no such library"));
  good.traits.flaw = Flaw::damages;
  simulation.run_for(10);
  CHECK_THAT(simulation.failure(), says("every worker that can run its rollouts has failed"));
  CHECK_THAT(simulation.failure(), says("w3: its result was refused"));
}

TEST_CASE("a worker that hangs with a job's first tasks or its evaluation holds up nothing") {
  const int evaluate_every = GENERATE(0, 1);
  Simulation simulation({.evaluate_every = evaluate_every, .updates = 10}, 1);
  simulation.cluster.join({.slots = 8, .flaw = Flaw::hangs});
  simulation.run_for(1);
  REQUIRE(simulation.updates() == 0);
  simulation.cluster.join({});
  simulation.run_for(30);
  CAPTURE(evaluate_every);
  CHECK(simulation.broken_promise().empty());
  CHECK(simulation.is_done());
}

TEST_CASE("a wait says why") {
  Simulation simulation({}, 1);
  simulation.run_for(3);
  CHECK_THAT(simulation.status().waiting, says("no worker of class cpu"));
  CHECK(simulation.status().blocked);
  simulation.cluster.join({.flaw = Flaw::hangs});
  simulation.run_for(8);
  CHECK_THAT(simulation.status().waiting, says("worker w0 (host w0) is alive but has made no"));
  CHECK_FALSE(simulation.status().blocked);
}

TEST_CASE("the driver forgets workers that have gone, and their copies") {
  Simulation simulation({.task_seconds = 1}, 1);
  join_several(simulation, 4);
  simulation.run_for(10);
  const std::size_t at_first = simulation.records();
  for (int visitor = 0; visitor < 50; ++visitor) {
    Worker& worker = simulation.cluster.join({10});
    simulation.run_for(15);
    simulation.cluster.kill(worker);
  }
  simulation.run_for(700);
  CHECK(simulation.failure().empty());
  CHECK(simulation.records() <= at_first + 8);
}

TEST_CASE("pinned lanes stay where they are, and each task is published once") {
  const int lag = GENERATE(0, 1);
  const int workers = GENERATE(1, 3, 9);
  const double noise = GENERATE(0.02, 0.2);
  Simulation simulation({.lag = lag, .noise = noise, .updates = 100, .pinned = true}, 1);
  join_several(simulation, workers);
  simulation.run_for(1e3);
  CAPTURE(lag, workers, noise, simulation.broken_promise());
  CHECK(simulation.is_done());
  CHECK(simulation.copies_per_task() == 1);
  CHECK(simulation.histories_sent() == 0);
}

TEST_CASE("a new worker gets its share of pinned lanes, with no more moves than that takes") {
  const int lag = GENERATE(0, 1);
  const int slots = GENERATE(1, 3);
  Simulation simulation({.lag = lag, .pinned = true}, 1);
  simulation.cluster.join({});
  const double alone = steady_rate(simulation);
  simulation.cluster.join({.slots = slots});
  CAPTURE(lag, slots);
  CHECK(steady_rate(simulation) > 0.95 * (1 + slots) * alone);
  CHECK(simulation.cluster.moves() == 4 * (lag + 1) * slots / (1 + slots));
}

TEST_CASE("the pinned lanes of a worker that is lost, late or set aside move") {
  using Fault = std::function<void(FakeCluster&, Worker&)>;
  const auto [name, fault] = GENERATE(table<std::string, Fault>({
      {"killed", [](FakeCluster& cluster, Worker& worker) { cluster.kill(worker); }},
      {"frozen", [](FakeCluster& cluster, Worker& worker) { cluster.freeze(worker, 1e6); }},
      {"drained", [](FakeCluster& cluster, Worker& worker) { cluster.drain(worker, false); }},
      {"slow", [](FakeCluster&, Worker& worker) { worker.traits.slowness = 20; }},
      {"hanging", [](FakeCluster&, Worker& worker) { worker.traits.flaw = Flaw::hangs; }},
      {"failing", [](FakeCluster&, Worker& worker) { worker.traits.flaw = Flaw::fails; }},
      {"unwilling", [](FakeCluster&, Worker& worker) { worker.traits.flaw = Flaw::hands_back; }},
  }));
  Simulation alone({.pinned = true}, 1);
  alone.cluster.join({});
  Simulation simulation({.pinned = true}, 1);
  simulation.cluster.join({});
  Worker& second = simulation.cluster.join({});
  simulation.run_for(10);
  REQUIRE(second.rollouts > 40);
  fault(simulation.cluster, second);
  simulation.run_for(10);
  CAPTURE(name);
  CHECK(steady_rate(simulation) >= 0.95 * steady_rate(alone));
  CHECK(simulation.cluster.moves() == 4);
}

TEST_CASE("a slow worker goes on with a lane while another rebuilds its long episode") {
  Simulation simulation({.lanes = 1, .lag = 0, .pinned = true, .episode_turns = 100'000}, 1);
  Worker& slow = simulation.cluster.join({.slowness = 4});
  simulation.run_for(400);
  Worker& fast = simulation.cluster.join({});
  // The rebuild of those 1,000 tasks takes 100 seconds.
  for (int seconds = 0; seconds < 160; seconds += 2) {
    const std::int64_t before = simulation.updates();
    simulation.run_for(2);
    REQUIRE(simulation.updates() >= before + 4);
  }
  const int by_slow = slow.rollouts;
  const std::int64_t histories = simulation.histories_sent();
  CHECK(simulation.measure_rate(10, 10) > 9.5);
  CHECK(slow.rollouts == by_slow);
  CHECK(fast.rollouts > 100);
  CHECK(simulation.histories_sent() == histories);
  CHECK(simulation.cluster.moves() == 1);
}

TEST_CASE("a long rebuild is not taken for a stall") {
  Simulation simulation({.lanes = 1, .lag = 0, .pinned = true, .episode_turns = 100'000}, 1);
  Worker& first = simulation.cluster.join({});
  simulation.run_for(100);
  join_several(simulation, 2);
  simulation.run_for(10);
  simulation.cluster.kill(first);
  const std::int64_t before = simulation.updates();
  simulation.run_for(130);
  CHECK(simulation.updates() > before + 50);
  CHECK(simulation.cluster.moves() == 1);
}

TEST_CASE("one more worker never hurts pinned lanes", "[extra]") {
  const std::vector<Cell> cells = grid();
  const std::size_t stride = environment_variable("ROLLQ_SCHEDULES").empty() ? 173 : 1;
  for (std::size_t at = 0; at < cells.size() * kExtras.size(); at += stride) {
    Cell cell = cells[at / kExtras.size()];
    cell.workload.pinned = true;
    const Extra& extra = kExtras[at % kExtras.size()];
    INFO(describe(cell) << ", and one " << extra.name);
    CHECK(share_of_rate_with(cell, extra, at) >= 0.95);
  }
}

TEST_CASE("a saved plan of other settings is refused") {
  const Bytes saved = SamplingPlan({.lanes = 4, .lag = 1}, {first_fake_policy()}).save();
  CHECK(SamplingPlan({.lanes = 4, .lag = 1}, 7, saved, {}).orders().back()->batch == 8);
  CHECK_THROWS_AS(SamplingPlan({.lanes = 5, .lag = 1}, 7, saved, {}), FormatError);
  CHECK_THROWS_AS(SamplingPlan({.lanes = 4, .lag = 2}, 7, saved, {}), FormatError);
}

}  // namespace rollq
