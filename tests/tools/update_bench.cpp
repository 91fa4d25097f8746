// update_bench WORKLOAD times PPO's updates on made-up rows, as a learner makes them, and prints
// JSON. WORKLOAD is the JSON object that scripts/gpu/updates.py describes. With `act_calls` it
// also times so many calls of an actor on `act_rows` rows.
#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/batch/rows.h"
#include "lib/core/clock.h"
#include "lib/core/program.h"
#include "lib/hosted/host_main.h"
#include "lib/job/job_scripts.h"
#include "lib/jobfile/job_file.h"

namespace rollq {
namespace {

using nlohmann::json;

Seat seat_of(const json& work) {
  const auto shape = work["observation"].get<Shape>();
  const std::vector<float> low(shape.front(), -INFINITY);
  const std::vector<float> high(shape.front(), INFINITY);
  return {.agent = "agent",
          .observation = shape.size() == 1 ? FlatSpace::box(low, high)
                                           : FlatSpace::image(shape[0], shape[1], shape[2]),
          .action = FlatSpace::discrete(work["actions"].get<int>()),
          .frame_stack = work["stack"].get<int>()};
}

Column noise_like(const FlatSpace& space, std::size_t rows, RandomStream& random) {
  Column column(space.dtype, space.column_shape(rows));
  if (space.dtype == DType::u8) {
    for (std::uint8_t& byte : column.bytes()) byte = static_cast<std::uint8_t>(random.bits());
  } else {
    for (float& number : column.as<float>()) number = static_cast<float>(random.normal());
  }
  return column;
}

/// One segment for each environment, of a policy that drew evenly.
Columns made_up_rows(const Seat& seat, std::int64_t envs, std::int64_t steps) {
  RandomStream random(1);
  const Shape shape{envs * steps};
  Columns rows;
  rows.set(row::kObservation, noise_like(seat.observation, envs * steps, random));
  rows.set(row::kFinalObservation, noise_like(seat.observation, envs, random));
  if (seat.frame_stack > 1) {
    rows.set(row::kEarlierFrames,
             noise_like(seat.observation, envs * (seat.frame_stack - 1), random));
  }
  const auto actions = rows.add<std::int32_t>(row::kAction, shape);
  const auto rewards = rows.add<float>(row::kReward, shape);
  const auto episodes = rows.add<std::int64_t>(row::kEpisode, shape);
  const auto cut = rows.add<std::uint8_t>(row::kCut, shape);
  for (std::int64_t i = 0; i < envs * steps; ++i) {
    actions[i] = static_cast<std::int32_t>(random.below(seat.action.choices));
    rewards[i] = static_cast<float>(random.normal());
    episodes[i] = i / steps << row::kEpisodeCountBits;
    cut[i] = i % steps == steps - 1;
  }
  std::ranges::fill(rows.add<float>(row::kLogProb, shape),
                    -std::log(static_cast<float>(seat.action.choices)));
  for (const auto name : {row::kAgent, row::kPolicy}) rows.add<std::int32_t>(name, shape);
  for (const auto name : {row::kTerminated, row::kTruncated}) rows.add<std::uint8_t>(name, shape);
  check_rows(rows, seat);
  return rows;
}

/// Of that process and of all below it.
double cpu_seconds_below(pid_t process) {
  clockid_t clock{};
  double total = clock_getcpuclockid(process, &clock) == 0 ? cpu_seconds(clock) : NAN;
  std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", process));
  if (!children) return NAN;
  for (pid_t child = 0; children >> child;) total += cpu_seconds_below(child);
  return total;
}

/// The processor time of one call, for discrete actions.
double time_acting(const Policy& policy, const Seat& seat, std::size_t rows, int calls) {
  const auto actor = make_actor(policy.model, {});
  actor->load(policy.weights);
  std::vector<RandomStream> random(rows);
  const Column observations = noise_like(seat.observation, rows, random.front());
  std::vector<std::int32_t> choices(rows);
  std::vector<float> log_probs(rows);
  const auto act = [&] {
    actor->act({observations.as<float>(), random}, {.choices = choices, .log_probs = log_probs});
  };
  act();
  const double before = cpu_seconds_below(getpid());
  for (int call = 0; call < calls; ++call) act();
  return (cpu_seconds_below(getpid()) - before) / calls;
}

json time_updates(const json& work) {
  JobSettings settings = parse_job(work["job"].get<std::string>(), "the workload's job");
  settings.scripts = read_scripts(settings);
  const Seat seat = seat_of(work);
  const Columns rows = made_up_rows(seat, settings.rollout.envs, settings.rollout.steps);
  const auto algorithm = make_algorithm(settings, seat,
                                        {.backend = Backend::torch,
                                         .gpu = work["device"] == "cuda" ? 0 : -1,
                                         .precision = settings.train.precision,
                                         .graphs = settings.train.graphs});
  const auto prefetch = work["ahead"] ? algorithm->prefetch() : nullptr;
  if (prefetch) prefetch(rows);
  json found;
  for (int update = 0; update < work["updates"]; ++update) {
    const DeviceUse before = device_use();
    const Time start = Clock::now();
    {
      // The next batch arrives during this update.
      const std::jthread arrival([&] {
        if (prefetch) prefetch(rows);
      });
      algorithm->update(rows, 0);
      algorithm->policy();
    }
    found["seconds"].push_back(seconds_since(start));
    found["device_seconds"].push_back(device_use().seconds - before.seconds);
    found["waits"] = device_use().waits - before.waits;
  }
  std::size_t weights = 0;
  for (const auto& [name, column] : algorithm->weights()) weights += column.size();
  found["weights"] = weights;
  if (work.contains("act_calls")) {
    found["act_seconds"] =
        time_acting(algorithm->policy(), seat, work["act_rows"], work["act_calls"]);
  }
  return found;
}

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  if (const auto status = rollq::host_main(argc, argv)) return *status;
  if (argc != 2) return 2;
  return rollq::run_program("update_bench", [&] {
    fmt::print("{}\n", rollq::time_updates(nlohmann::json::parse(argv[1])).dump());
    return 0;
  });
}
