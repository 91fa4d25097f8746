// ROLLQ_SCHEDULES=10000 plays that many fault schedules. ROLLQ_FIRST_SCHEDULE=SEED starts from that
// one.
#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/program.h"
#include "tests/drivers/fake_work.h"
#include "tests/drivers/simulation.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using Worker = FakeCluster::Worker;

constexpr double kFaultySeconds = 40;

int number_in(const char* variable, int fallback) {
  const std::string text = environment_variable(variable);
  return text.empty() ? fallback : std::stoi(text);
}

template <class T>
T one_of(RandomStream& random, std::initializer_list<T> choices) {
  return std::data(choices)[random.below(static_cast<std::uint32_t>(choices.size()))];
}

Workload random_workload(RandomStream& random) {
  Workload workload{.lanes = one_of(random, {1, 2, 3, 4, 8}), .lag = one_of(random, {0, 1, 2})};
  workload.larger_lanes = static_cast<int>(random.below(workload.lanes));
  workload.max_tasks = one_of(random, {0, 0, 0, 1, 2, 5});
  workload.evaluate_every = one_of(random, {0, 1, 4});
  workload.task_seconds = one_of(random, {0.03, 0.2, 1.0, 4.0, 15.0});
  workload.noise = one_of(random, {0.0, 0.1, 0.6});
  workload.update_seconds = one_of(random, {0.0, 0.3, 1.0});
  workload.updates = 8 + static_cast<int>(std::min(50.0, 20 / workload.task_seconds));
  return workload;
}

Traits random_traits(RandomStream& random) {
  return {one_of(random, {1.0, 1.0, 1.5, 10.0}), one_of(random, {0.0002, 0.0002, 0.1}),
          one_of(random, {1, 1, 3})};
}

void cause_fault(Simulation& simulation, RandomStream& random) {
  FakeCluster& cluster = simulation.cluster;
  Worker& worker = cluster.workers()[random.below(cluster.workers().size())];
  const double duration = one_of(random, {0.3, 3.0, 12.0, 80.0});
  const auto chance = [&] { return one_of(random, {0.0, 0.05, 0.5}); };
  switch (random.below(simulation.is_pinned() ? 12 : 11)) {
    case 0:
      return cluster.kill(worker);
    case 1:
      return cluster.freeze(worker, duration);
    case 2:
      return join_several(simulation, 1, random_traits(random));
    case 3:
      return cluster.drain(worker, random.below(2) == 0);
    case 4:
      worker.traits.slowness = one_of(random, {1.0, 3.0, 30.0});
      return;
    case 5:
      worker.traits.flaw =
          one_of(random, {Flaw::none, Flaw::fails, Flaw::damages, Flaw::hangs, Flaw::hands_back});
      return;
    case 6:
      for (Worker& each : cluster.workers()) cluster.kill(each);
      return;
    case 7:
      for (Worker& each : cluster.workers()) cluster.freeze(each, duration);
      return;
    case 8:
      cluster.mishaps = {chance(), chance(), chance(), chance(), chance(), chance()};
      return;
    case 9:
      return cluster.stop_broker(duration, random.below(2) == 0);
    case 10:
      return simulation.replace_learner();
    default:
      return worker.kept.clear();
  }
}

bool has_sound_worker(FakeCluster& cluster) {
  return std::ranges::any_of(cluster.workers(), [](const Worker& worker) {
    return worker.alive && !worker.draining && !worker.has_failed;
  });
}

/// Runs for `duration`. A job that fails with good reason is resumed, as its user would do.
void run_resuming(Simulation& simulation, double duration, std::map<std::string, Time>& absent) {
  const double end = simulation.timeline.elapsed() + duration;
  while (simulation.timeline.elapsed() < end && !simulation.is_done()) {
    simulation.run_for(std::min(0.5, end - simulation.timeline.elapsed()));
    if (!simulation.broken_promise().empty()) FAIL(simulation.broken_promise());
    const Time now = simulation.timeline.now();
    bool could_go_on = false;
    for (const Worker& worker : simulation.cluster.workers()) {
      Time& last = absent.try_emplace(worker.id, now).first->second;
      if (!worker.alive || worker.frozen || worker.draining) last = now;
      could_go_on |= !worker.has_failed && now - last > Timing().heartbeat();
    }
    if (simulation.failure().empty()) continue;
    INFO(simulation.failure());
    const bool given_up = simulation.failure().find("given up") != std::string::npos;
    REQUIRE((given_up ? simulation.most_losses() >= kMaxTaskLosses : !could_go_on));
    simulation.replace_learner();
  }
}

void play_schedule(int seed, bool pinned) {
  RandomStream random(derive_key(seed, Purpose::shuffle));
  Workload workload = random_workload(random);
  workload.pinned = pinned;
  workload.episode_turns = std::array{1, 3, 1000}[seed % 3];
  Simulation simulation(workload, seed);
  FakeCluster& cluster = simulation.cluster;
  for (int i = one_of(random, {1, 2, 4, 7}); i > 0; --i) cluster.join(random_traits(random));

  std::map<std::string, Time> absent;
  const int faults = one_of(random, {2, 6, 20});
  const int window = workload.lanes * (workload.lag + 1);
  std::size_t most_records = 0;
  for (int fault = 0; fault < faults && !simulation.is_done(); ++fault) {
    cause_fault(simulation, random);
    run_resuming(simulation, random.uniform(0, 2 * kFaultySeconds / faults), absent);
    most_records = std::max(most_records, simulation.records());
  }

  cluster.mishaps = {};
  for (Worker& worker : cluster.workers()) {
    worker.traits.flaw = Flaw::none;
    worker.traits.slowness = 1;
  }
  // What has begun still has to end: an outage, then a task that is 30 times slower.
  run_resuming(simulation, 100 + 100 * workload.task_seconds, absent);
  if (!has_sound_worker(cluster)) cluster.join({});
  const double alone = (workload.lanes + 1) * (3 * workload.task_seconds + 0.2);
  run_resuming(simulation, 30 + (workload.updates + 3) * (alone + workload.update_seconds), absent);

  INFO(simulation.status().waiting << "; " << notes_of(simulation));
  CAPTURE(workload.task_seconds, workload.lanes, workload.max_tasks, workload.evaluate_every,
          workload.updates, simulation.updates(), simulation.most_attempts(), simulation.records(),
          simulation.timeline.elapsed());
  REQUIRE(simulation.is_done());
  if (workload.max_tasks > 0) REQUIRE(cluster.most_running() <= workload.max_tasks);
  REQUIRE(cluster.most_waiting_copies() <= 3);
  // Four a second, for as long as faults can last.
  REQUIRE(simulation.most_attempts() <= 4 * 2 * kFaultySeconds);
  // For each of two kinds: a record of each worker and its three slots, and of each task's copies.
  REQUIRE(std::max(most_records, simulation.records()) <=
          2 * 4 * cluster.workers().size() + 5 * window + workload.updates);
}

}  // namespace

TEST_CASE("faults change neither the batches nor their order, and the job ends", "[schedules]") {
  const int first = number_in("ROLLQ_FIRST_SCHEDULE", 0);
  const int seed = GENERATE_COPY(range(first, first + number_in("ROLLQ_SCHEDULES", 100)));
  CAPTURE(seed);
  play_schedule(seed, /*pinned=*/false);
}

TEST_CASE("faults change no batch of hosted environments, whose lanes are rebuilt", "[schedules]") {
  const int first = number_in("ROLLQ_FIRST_SCHEDULE", 0);
  const int seed = GENERATE_COPY(range(first, first + number_in("ROLLQ_SCHEDULES", 20)));
  CAPTURE(seed);
  play_schedule(seed, /*pinned=*/true);
}

TEST_CASE("rollouts that wait behind a run of short evaluations say why") {
  play_schedule(511, /*pinned=*/true);
}

}  // namespace rollq
