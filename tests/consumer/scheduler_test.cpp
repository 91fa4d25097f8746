#include "consumer/scheduler.h"

#include "lib/broker/placement.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using std::chrono::milliseconds;

constexpr std::int64_t kEndless = 1'000'000;

/// One worker's scheduler, and a broker that answers each pull at once.
class Bench {
 public:
  struct Backlog {
    std::int64_t waiting = 0;
    Duration length{};
    int started = 0;
    double cpu_seconds = 0;
  };

  explicit Bench(int cpus, std::size_t gpus = 0)
      : self_(worker_with(cpus, gpus)), scheduler(self_, Timing()) {}

  wire::QueueT& add(const std::string& name, wire::Demand demand, Backlog backlog) {
    wire::QueueT& queue = listed_.emplace_back();
    queue.name = queue.job = name;
    queue.requirements = std::make_unique<wire::RequirementsT>();
    queue.requirements->resource_class = "cpu";
    queue.requirements->demand = demand;
    backlogs[name] = backlog;
    return queue;
  }

  void list() { scheduler.set_queues(listed_, self_, now); }

  void run(double duration) {
    list();
    for (const Time end = now + from_seconds(duration); now < end; now += milliseconds(10)) {
      while (!running.empty() && running.begin()->first <= now) {
        scheduler.release(running.extract(running.begin()).mapped().id, now);
      }
      for (bool asked = true; asked;) {
        const auto pulls = scheduler.plan(now, {});
        asked = false;
        for (const Scheduler::Pull& pull : pulls) asked |= serve(pull);
      }
    }
  }

 private:
  static wire::PresenceT worker_with(int cpus, std::size_t gpus) {
    wire::PresenceT self;
    self.id = "me";
    self.protocol = kProtocol;
    self.classes = {"cpu"};
    self.millicpus = cpus * kWhole;
    self.free_milligpus.assign(gpus, kWhole);
    return self;
  }

  bool serve(const Scheduler::Pull& pull) {
    Backlog& backlog = backlogs.at(pull.queue);
    if (backlog.waiting == 0) {
      scheduler.end_pull(pull.id, now);
      return false;
    }
    const Scheduler::Slot slot = scheduler.accept(pull.queue, --backlog.waiting, now).value();
    ++backlog.started;
    backlog.cpu_seconds +=
        seconds(backlog.length) * slot.queue->requirements->demand.millicpus() / kWhole;
    running.emplace(now + backlog.length, slot);
    return true;
  }

  wire::PresenceT self_;
  std::vector<wire::QueueT> listed_;

 public:
  Scheduler scheduler;
  Time now{std::chrono::hours(1)};
  std::map<std::string, Backlog> backlogs;
  std::multimap<Time, Scheduler::Slot> running;
};

}  // namespace

TEST_CASE("a job of lower priority gets only what the higher leaves") {
  Bench bench(2);
  bench.add("low", demand_of(1, 0), {kEndless, milliseconds(100)});
  bench.add("high", demand_of(1, 0), {100, milliseconds(100)}).priority = 1;
  bench.run(4.9);
  // While the worker knew of only one task of the higher, one core was free.
  CHECK(bench.backlogs["low"].started <= 1);
  bench.run(2);
  CHECK(bench.backlogs["high"].started == 100);
  CHECK(bench.backlogs["low"].started >= 36);
}

TEST_CASE("jobs share a worker by resource-seconds, whatever their tasks") {
  const auto [cpus, length] =
      GENERATE(table<double, int>({{1, 50}, {1, 1000}, {2, 50}, {0.5, 300}}));
  Bench bench(4);
  bench.add("a", demand_of(1, 0), {kEndless, milliseconds(50)});
  bench.add("b", demand_of(cpus, 0), {kEndless, milliseconds(length)});
  bench.run(60);
  CAPTURE(cpus, length);
  CHECK(bench.backlogs["a"].cpu_seconds == Approx(120).epsilon(0.1));
  CHECK(bench.backlogs["b"].cpu_seconds == Approx(120).epsilon(0.1));
}

TEST_CASE("a job gains nothing by having more queues") {
  Bench bench(2);
  bench.add("a", demand_of(1, 0), {kEndless, milliseconds(50)});
  bench.add("b1", demand_of(1, 0), {kEndless, milliseconds(50)}).job = "b";
  bench.add("b2", demand_of(1, 0), {kEndless, milliseconds(50)}).job = "b";
  bench.run(20);
  CHECK(bench.backlogs["a"].cpu_seconds == Approx(20).epsilon(0.05));
  CHECK(bench.backlogs["b2"].cpu_seconds == Approx(10).epsilon(0.05));
}

TEST_CASE("work that waits for a GPU does not keep cores idle") {
  Bench bench(2, 1);
  bench.add("gpu", demand_of(0, 1), {kEndless, std::chrono::hours(1)}).priority = 1;
  bench.add("cpu", demand_of(1, 0), {10, milliseconds(100)});
  bench.run(1);
  CHECK(bench.backlogs["gpu"].started == 1);
  CHECK(bench.backlogs["cpu"].started == 10);
}

TEST_CASE("room is not kept for a queue that is known to be empty") {
  Bench bench(3);
  bench.add("large", demand_of(2, 0), {1, std::chrono::hours(1)}).priority = 1;
  bench.run(1);
  bench.add("small", demand_of(1, 0), {5, milliseconds(100)});
  bench.run(1);
  bench.scheduler.hear_of_no_work("large");
  bench.run(1);
  CHECK(bench.backlogs["small"].started == 5);
}

TEST_CASE("small tasks do not starve one that needs the whole worker") {
  Bench bench(4);
  bench.add("small", demand_of(1, 0), {1, milliseconds(100)});
  // Out of step, so that the cores are never all free by chance.
  for (int core = 0; core < 4; ++core) {
    bench.backlogs["small"].waiting = 1;
    bench.run(0.02);
  }
  bench.backlogs["small"].waiting = kEndless;
  bench.run(1);
  bench.add("large", demand_of(4, 0), {1, milliseconds(100)});
  bench.run(0.11);
  CHECK(bench.backlogs["large"].started == 1);
}

TEST_CASE("eight GPUs admit as many shares as fit on each") {
  const auto [share, each] =
      GENERATE(table<double, int>({{0.5, 2}, {0.15, 6}, {0.1, 10}, {1.0 / 3, 3}, {1, 1}}));
  Bench bench(128, 8);
  bench.add("a", demand_of(1, share), {kEndless, std::chrono::hours(1)});
  bench.run(0.1);
  std::vector<int> on_device(8);
  for (const auto& [end, slot] : bench.running) ++on_device.at(slot.gpu);
  CHECK(on_device == std::vector(8, each));
}

TEST_CASE("small shares fill one GPU and leave another whole") {
  Bench bench(8, 2);
  bench.add("small", demand_of(1, 0.25), {3, std::chrono::hours(1)});
  bench.run(0.1);
  bench.add("whole", demand_of(1, 1), {1, std::chrono::hours(1)});
  bench.run(0.1);
  CHECK(bench.scheduler.unused().milligpus == std::vector{250, 0});
}

TEST_CASE("a task is found at once by its notice, and without one after a while") {
  const std::int64_t others = GENERATE(0, kEndless);
  Bench bench(1);
  bench.add("other", demand_of(1, 0), {others, milliseconds(10)});
  bench.add("quiet", demand_of(1, 0), {0, milliseconds(10)});
  bench.run(20);
  bench.backlogs["quiet"].waiting = 1;
  bench.scheduler.hear_of_work("quiet");
  bench.run(0.02);
  CHECK(bench.backlogs["quiet"].started == 1);
  bench.run(20);
  bench.backlogs["quiet"].waiting = 1;
  bench.run(others == 0 ? 1.1 : 4.5);
  CHECK(bench.backlogs["quiet"].started == 2);
}

TEST_CASE("a notice that overtakes an empty answer is not lost") {
  Bench bench(2);
  bench.add("a", demand_of(1, 0), {});
  bench.add("b", demand_of(1, 0), {});
  bench.list();
  const auto pulls = bench.scheduler.plan(bench.now, {});
  REQUIRE(pulls.size() == 2);
  bench.scheduler.hear_of_work("b");
  for (const Scheduler::Pull& pull : pulls) bench.scheduler.end_pull(pull.id, bench.now);
  const auto again = bench.scheduler.plan(bench.now, {});
  REQUIRE(again.size() == 1);
  CHECK(again.front().queue == "b");
}

TEST_CASE("pulls that get no answer give their resources back") {
  Bench bench(2);
  Scheduler& scheduler = bench.scheduler;
  bench.add("a", demand_of(1, 0), {});
  bench.list();
  REQUIRE(scheduler.plan(bench.now, {}).size() == 2);
  CHECK(scheduler.unused().millicpus == 2 * kWhole);
  REQUIRE(scheduler.accept("a", 0, bench.now));
  CHECK(scheduler.plan(bench.now, {}).empty());
  SECTION("at their deadline") { scheduler.end_overdue_pulls(bench.now + Timing().silence()); }
  SECTION("when the link breaks") { scheduler.forget_pulls(); }
  CHECK(scheduler.plan(bench.now, {}).size() == 1);
  CHECK(scheduler.accept("a", 0, bench.now));
  CHECK_FALSE(scheduler.accept("a", 0, bench.now));
}

TEST_CASE("a worker leaves alone what it may not or cannot run") {
  Bench bench(2);
  wire::QueueT& queue = bench.add("a", demand_of(1, 0), {kEndless, milliseconds(10)});
  SECTION("barred") { queue.barred = {"me"}; }
  SECTION("not invited") { queue.by_invitation = true; }
  SECTION("too large") { queue.requirements->demand = demand_of(3, 0); }
  SECTION("of another class") { queue.requirements->resource_class = "gpu"; }
  bench.run(0.1);
  CHECK(bench.backlogs["a"].started == 0);
  CHECK_FALSE(bench.scheduler.accept("a", 0, bench.now));
}

}  // namespace rollq
