// write_run DIR makes or opens a run folder and does what standard input says, one JSON list a
// line: ["metrics" or "evaluation", update, steps, time, {values}], ["rewind", update], ["finish"].
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>

#include "lib/algorithms/registry.h"
#include "lib/run/run_folder.h"

namespace {

rollq::MetricRow row_of(const nlohmann::json& command) {
  rollq::MetricRow row{command.at(1), command.at(2), command.at(3)};
  for (const auto& [name, value] : command.at(4).items()) {
    row.values[name] =
        value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
  }
  return row;
}

}  // namespace

int main(int argc, char** argv) {
  using rollq::RunFolder;
  if (argc != 2) return 2;
  RunFolder folder =
      RunFolder::holds_run(argv[1]) ? RunFolder::open(argv[1]) : RunFolder::create(argv[1]);
  folder.begin("test", {.algorithm = rollq::algorithm_named("ppo"), .env = {"CartPole-v1"}});
  for (std::string line; std::getline(std::cin, line);) {
    const auto command = nlohmann::json::parse(line);
    const std::string verb = command.at(0);
    if (verb == "metrics") folder.add_metrics(std::vector{row_of(command)});
    if (verb == "evaluation") folder.add_evaluations(std::vector{row_of(command)});
    if (verb == "rewind") folder.rewind(command.at(1));
    if (verb == "finish") folder.finish("{}");
  }
}
