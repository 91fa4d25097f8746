// update_bench WORKLOAD times PPO's updates on made-up rows, as a learner makes them, and prints
// JSON. WORKLOAD is the JSON object that scripts/gpu/check.py describes.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/batch/rows.h"
#include "lib/core/clock.h"
#include "lib/core/program.h"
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

json time_updates(const json& work) {
  const JobSettings settings = parse_job(work["job"].get<std::string>(), "the workload's job");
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
  return found;
}

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  return rollq::run_program("update_bench", [&] {
    fmt::print("{}\n", rollq::time_updates(nlohmann::json::parse(argv[1])).dump());
    return 0;
  });
}
