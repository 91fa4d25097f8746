// host_trace JOB.toml ENVS STEPS [KEY=VALUE]...
// Plays a job's environment at random, as a worker would host it, and prints each step as a line
// of JSON. Each step counts as one for the schedules of env.params.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "lib/core/log.h"
#include "lib/core/program.h"
#include "lib/env/environment.h"
#include "lib/hosted/env_factory.h"
#include "lib/hosted/env_source.h"
#include "lib/hosted/host_main.h"
#include "lib/hosted/random_play.h"
#include "lib/jobfile/job_file.h"

namespace rollq {
namespace {

using nlohmann::json;

template <class T>
json typed_row(const Column& column, std::size_t env) {
  const auto row = column.as<T>().subspan(env * column.row_size(), column.row_size());
  return std::vector<T>(row.begin(), row.end());
}

json row_of(const Column& column, std::size_t env) {
  if (column.size() == 0) return nullptr;
  if (column.dtype() == DType::u8) return typed_row<std::uint8_t>(column, env);
  if (column.dtype() == DType::i32) return typed_row<std::int32_t>(column, env);
  return typed_row<float>(column, env);
}

json seat_of(const SeatOutput& seat, const Column& actions, std::size_t env) {
  const bool acts = seat.acts[env] != 0;
  const bool ended = seat.terminated[env] != 0 || seat.truncated[env] != 0;
  return {{"action", row_of(actions, env)},
          {"reward", seat.rewards[env]},
          {"terminated", seat.terminated[env] != 0},
          {"truncated", seat.truncated[env] != 0},
          {"final", ended ? row_of(seat.final_observations, env) : json()},
          {"observation", acts ? row_of(seat.observations, env) : json()},
          {"mask", acts ? row_of(seat.masks, env) : json()}};
}

void print_step(const EnvActions& actions, const EnvOutput& out) {
  json envs = json::array();
  for (std::size_t env = 0; env < out.restarted.size(); ++env) {
    json seats = json::array();
    for (std::size_t seat = 0; seat < out.seats.size(); ++seat) {
      seats.push_back(seat_of(out.seats[seat], actions.seats[seat], env));
    }
    envs.push_back({{"seats", seats},
                    {"restarted", out.restarted[env] != 0},
                    {"interrupted", out.interrupted[env] != 0},
                    {"metrics", out.metrics[env]}});
  }
  fmt::print("{}\n", envs.dump());
  std::fflush(stdout);
}

void print_spec(const EnvSpec& spec) {
  json seats = json::array();
  for (const Seat& seat : spec.seats) {
    seats.push_back({{"agent", seat.agent},
                     {"observation", describe(seat.observation.dtype, seat.observation.shape)},
                     {"action", seat.action.describe()},
                     {"frame_stack", seat.frame_stack}});
  }
  fmt::print("{}\n", seats.dump());
}

int trace(const std::vector<std::string>& arguments) {
  start_log("worker");
  JobSettings job = read_job_file(arguments.at(0), std::span(arguments).subspan(3));
  attach_source(job.env, job.evaluation.env, seal_source(job.env, job.evaluation.env));
  const GroupPlace place{static_cast<std::uint64_t>(job.seed), 0, std::stoul(arguments.at(1))};
  const EnvContext context{.fetch = [&](const auto&) { return job.env.source->sealed; }};
  EnvFactory factory;
  if (job.env.save_state) factory.describe(*environment_of(job.env, 0), place.seed, context);
  const auto group = factory.make(*environment_of(job.env, 0), place, context);
  const EnvSpec spec = decode_spec(encode_spec(group->spec()));
  print_spec(spec);

  RandomStream random(place.seed);
  EnvActions actions(spec, place.envs);
  EnvOutput out(group->spec(), place.envs);
  for (std::uint64_t& seed : actions.next_seeds) seed = random.bits();
  group->reset(actions.next_seeds, out);
  print_step(actions, out);
  for (int step = 0; step < std::stoi(arguments.at(2)); ++step) {
    group->set_params(environment_of(job.env, step)->params);
    draw_actions(spec, out, random, actions);
    group->step(actions, out);
    print_step(actions, out);
  }
  return 0;
}

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  if (const auto status = rollq::host_main(argc, argv)) return *status;
  return rollq::run_program("host_trace", [&] { return rollq::trace({argv + 1, argv + argc}); });
}
