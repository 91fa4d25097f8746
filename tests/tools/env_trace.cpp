// Shows a built-in environment to tests/python/test_gymnasium.py. Reads one JSON request:
//
//   id        the environment
//   starts    how many first states to draw
//   states    [envs][size] and elapsed [envs]: where the environments stand
//   actions   [steps][envs], one number each
//
// and writes its spaces, the first states, and what each step gave.
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "lib/env/registry.h"

namespace {

using nlohmann::json;
using namespace rollq;

template <class T>
std::vector<T> elements(const Column& column) {
  return {column.as<T>().begin(), column.as<T>().end()};
}

/// An infinite bound is written as null.
json describe_space(const FlatSpace& space) {
  return {{"choices", space.choices}, {"low", space.low}, {"high", space.high}};
}

json first_states(const EnvSettings& env, std::size_t count) {
  const auto group = make_env_group(env, count);
  EnvOutput out(group->spec(), count);
  std::vector<std::uint64_t> seeds(count);
  std::iota(seeds.begin(), seeds.end(), 0);
  group->reset(seeds, out);
  return elements<double>(group->save().at("state"));
}

json play(const EnvSettings& env, const json& request) {
  const auto elapsed = request.at("elapsed").get<std::vector<std::int32_t>>();
  const auto group = make_env_group(env, elapsed.size());
  EnvOutput out(group->spec(), elapsed.size());
  EnvActions actions(group->spec(), elapsed.size());
  Columns saved = group->save();
  saved.set("elapsed", Column::of(elapsed));
  std::vector<double> states;
  for (const json& state : request.at("states")) {
    states.insert(states.end(), state.begin(), state.end());
  }
  saved.set("state", Column::of(states, saved.at("state").shape()));
  group->load(saved, out);

  json steps = json::array();
  for (const json& chosen : request.at("actions")) {
    Column& column = actions.seats.front();
    column = column.dtype() == DType::i32
                 ? Column::of(chosen.get<std::vector<std::int32_t>>(), column.shape())
                 : Column::of(chosen.get<std::vector<float>>(), column.shape());
    group->step(actions, out);
    const SeatOutput& seat = out.seats.front();
    steps.push_back({{"observations", elements<float>(seat.observations)},
                     {"final_observations", elements<float>(seat.final_observations)},
                     {"rewards", seat.rewards},
                     {"terminated", seat.terminated},
                     {"truncated", seat.truncated}});
  }
  return steps;
}

}  // namespace

int main() {
  const json request = json::parse(std::cin);
  const EnvSettings env{request.at("id").get<std::string>()};
  const Seat seat = env_spec(env).seats.front();
  json answer{{"observation_space", describe_space(seat.observation)},
              {"action_space", describe_space(seat.action)}};
  if (request.contains("starts")) answer["starts"] = first_states(env, request["starts"]);
  if (request.contains("actions")) answer["steps"] = play(env, request);
  std::cout << answer << '\n';
}
