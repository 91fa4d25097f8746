// Lets scripts/benchmarks/search.py drive a search, one trial at a time. Reads a line of JSON:
//
//   search  its name
//   seed
//   space   a list of {kind, low, high}
//
// and then, in turn, writes a point as a JSON list and reads its loss, until its input ends.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "lib/study/search.h"

namespace {

using nlohmann::json;
using namespace rollq;

SearchSpace space_of(const json& parameters) {
  using Kind = Parameter::Kind;
  const std::map<std::string, Kind> kinds = {{"uniform", Kind::uniform},
                                             {"log_uniform", Kind::log_uniform},
                                             {"int", Kind::whole},
                                             {"log_int", Kind::log_whole},
                                             {"choice", Kind::choice}};
  SearchSpace space;
  for (const json& each : parameters) {
    space.push_back(
        {.kind = kinds.at(each.at("kind")), .low = each.at("low"), .high = each.at("high")});
  }
  return space;
}

}  // namespace

int main() {
  json request;
  std::cin >> request;
  const Search search = search_named(request.at("search"));
  const SearchSpace space = space_of(request.at("space"));
  std::vector<Observation> history;
  while (true) {
    Observation trial{search({space, request.at("seed"), std::ssize(history), history}),
                      Observation::Outcome::finished};
    std::cout << json(trial.point) << '\n' << std::flush;
    if (!(std::cin >> trial.loss)) return 0;
    history.push_back(std::move(trial));
  }
}
