#include "lib/study/starting_points.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/study/parameter_values.h"
#include "lib/study/study_fields.h"

namespace rollq {
namespace {

/// By the index of the parameter.
using Coordinates = std::map<std::size_t, double>;

/// Every way in which `given` is a value of that parameter.
std::vector<Coordinates> readings_of(const SearchSpace& space, std::size_t index,
                                     const SettingValue& given);

/// Compares a given value with one choice. A table may leave members out.
struct ChoiceMatcher {
  const SearchSpace& space;
  std::size_t index = 0;
  int branch = 0;
  Coordinates found;
  bool is_whole = true;

  bool matches(const SettingValue& given, const SettingValue& written,
               const std::vector<std::size_t>& path) {
    for (std::size_t inner = index + 1; inner < space.size(); ++inner) {
      const Parameter& range = space[inner];
      if (std::cmp_not_equal(range.parent, index) || range.path != path ||
          !holds(range.branches, branch)) {
        continue;
      }
      std::vector<Coordinates> readings = readings_of(space, inner, given);
      if (readings.size() == 1) found.merge(readings.front());
      return readings.size() == 1;
    }
    if (given.is_number() && written.is_number()) return given.real == written.real;
    if (given.kind != written.kind) return false;
    if (given.items.empty() && written.items.empty()) {
      return value_toml(given) == value_toml(written);
    }
    return items_match(given, written, path);
  }

  bool items_match(const SettingValue& given, const SettingValue& written,
                   std::vector<std::size_t> path) {
    const bool is_list = given.kind == SettingValue::Kind::list;
    if (given.items.size() != written.items.size()) {
      if (is_list) return false;
      is_whole = false;
    }
    path.push_back(0);
    for (std::size_t item = 0; item < given.items.size(); ++item) {
      const SettingValue* own =
          is_list ? &written.items[item] : member_named(written, given.items[item].name);
      if (own == nullptr) return false;
      path.back() = own - written.items.data();
      if (!matches(given.items[item], *own, path)) return false;
    }
    return true;
  }
};

std::vector<Coordinates> readings_of(const SearchSpace& space, std::size_t index,
                                     const SettingValue& given) {
  const Parameter& parameter = space[index];
  if (parameter.kind != Parameter::Kind::choice) {
    const bool fits = given.is_number() && given.real >= parameter.low &&
                      given.real <= parameter.high &&
                      (!parameter.is_discrete() || given.real == std::floor(given.real));
    return fits ? std::vector{Coordinates{{index, given.real}}} : std::vector<Coordinates>();
  }
  std::vector<Coordinates> readings;
  for (int branch = 0; branch < std::ssize(parameter.choices); ++branch) {
    const SettingValue& choice = parameter.choices[branch];
    ChoiceMatcher matcher{space, index, branch, {{index, branch}}};
    const SettingValue* name = member_named(choice, "name");
    if (matcher.matches(given, choice, {})) {
      if (matcher.is_whole) return {matcher.found};
      readings.push_back(matcher.found);
    } else if (name != nullptr && value_toml(*name) == value_toml(given)) {
      readings.push_back({{index, branch}});
    }
  }
  return readings;
}

void read_start(const SearchSpace& space, const SettingValue& table, const std::string& prefix,
                Coordinates& found) {
  for (const SettingValue& member : table.items) {
    const std::string name = prefix + plain_name(member);
    const auto parameter = std::ranges::find_if(
        space, [&](const Parameter& each) { return !each.is_inner() && each.name == name; });
    if (parameter != space.end()) {
      std::vector<Coordinates> readings = readings_of(space, parameter - space.begin(), member);
      if (readings.size() != 1) {
        throw InputError(fmt::format(
            "{}: study.start_with has {} = {}, which {} space.{}; {}", member.origin, excerpt(name),
            excerpt(value_toml(member)), readings.empty() ? "is not in" : "fits several choices of",
            shortened(parameter_toml(*parameter), 300),
            readings.empty() ? "change it, or widen the space" : "give more of its members"));
      }
      found.merge(readings.front());
    } else if (member.kind == SettingValue::Kind::table && !member.items.empty()) {
      read_start(space, member, name + ".", found);
    } else {
      std::vector<std::string> names;
      for (const Parameter& each : space) {
        if (!each.is_inner()) names.push_back(each.name);
      }
      throw InputError(fmt::format("{}: study.start_with has {}, which is not in [space]; {}",
                                   member.origin, excerpt(name), suggest(name, names)));
    }
  }
}

}  // namespace

Point starting_point(const SearchSpace& space, const SettingValue& table, RandomStream& random) {
  Coordinates given;
  read_start(space, table, "", given);
  Point point = random_point(space, random);
  // A key of some algorithms only asks for one of those, unless the table names the algorithm.
  for (const auto& [index, value] : given) {
    const Parameter& parameter = space[index];
    if (!is_active(space, point, index)) point[parameter.parent] = parameter.branches.front();
  }
  for (const auto& [index, value] : given) point[index] = value;
  for (const auto& [index, value] : given) {
    if (is_active(space, point, index)) continue;
    throw InputError(fmt::format(
        "{}: study.start_with has {}, which the algorithm of that point does not take; remove it",
        table.origin, space[index].name));
  }
  return canonical(space, std::move(point));
}

}  // namespace rollq
