#include "lib/study/study_fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <set>
#include <utility>

#include "lib/command/command_settings.h"
#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/study/parameter_values.h"

namespace rollq {
namespace {

using Written = SettingValue::Kind;

constexpr std::size_t kMaxParameters = 200;
constexpr std::size_t kMaxChoices = 10'000;
constexpr std::size_t kLongestParameterName = 200;
constexpr std::int64_t kLargestWhole = 1'000'000'000'000'000;
constexpr double kLargestReal = 1e100;

/// In the order of Parameter::Kind.
std::vector<std::string> range_names() {
  return {"uniform", "log_uniform", "int", "log_int", "choice"};
}

bool is_table(const SettingValue& value) { return value.kind == Written::table; }

/// A zero byte ends an argument, and no spelling of a date is the same for all who read it.
void check_plain(const SettingValue& value, const std::string& key) {
  if (value.kind == Written::date) refuse_value(value, key, "other values", "write it in quotes");
  if (holds(value.text, '\0')) refuse_value(value, key, "text without a zero byte");
  for (const SettingValue& item : value.items) check_plain(item, key);
}

/// Members come in the order of their lines, which a stored study does not keep. So they are
/// sorted, or the ranges among them would change places in its points.
SettingValue with_sorted_members(SettingValue value) {
  if (is_table(value)) std::ranges::sort(value.items, {}, plain_name);
  for (SettingValue& item : value.items) item = with_sorted_members(std::move(item));
  return value;
}

void read_choices(Parameter& parameter, const SettingValue& list, const std::string& key) {
  if (list.kind != Written::list || list.items.empty() || list.items.size() > kMaxChoices) {
    refuse_value(list, key, "a list of 1 to 10,000 values", R"(write it as ["tanh", "relu"])");
  }
  check_plain(list, key);
  std::set<std::string> seen;
  for (const SettingValue& item : list.items) {
    if (seen.insert(value_toml(item)).second) continue;
    throw InputError(fmt::format("{}: {} has {} twice; list each value once", item.origin, key,
                                 excerpt(value_toml(item))));
  }
  parameter.choices = with_sorted_members(list).items;
  parameter.high = static_cast<double>(list.items.size() - 1);
}

double read_end(const Parameter& parameter, const SettingValue& end, const std::string& key) {
  double real = 0;
  std::int64_t whole = 0;
  const Field field = parameter.is_discrete() ? whole_field(whole, -kLargestWhole, kLargestWhole)
                                              : real_field(real, -kLargestReal, kLargestReal);
  field.read(end, "each end of " + key);
  return parameter.is_discrete() ? static_cast<double>(whole) : real;
}

void read_range(Parameter& parameter, const SettingValue& list, const std::string& key) {
  if (list.kind != Written::list || list.items.size() != 2) {
    refuse_value(list, key, "two numbers, [LOW, HIGH]",
                 "write decimals with a point; for a list of values, use choice");
  }
  parameter.low = read_end(parameter, list.items[0], key);
  parameter.high = read_end(parameter, list.items[1], key);
  if (parameter.low > parameter.high) {
    throw InputError(fmt::format("{}: {} goes from {} down to {}; put the lower end first",
                                 list.origin, key, parameter.low, parameter.high));
  }
  if (parameter.is_log() && parameter.low <= 0) {
    throw InputError(fmt::format(
        "{}: {} starts at {}, and a log range must be above 0; give the values themselves, such as "
        "[{}], and not their exponents",
        list.origin, key, parameter.low, parameter.is_discrete() ? "16, 1024" : "1e-6, 1e-3"));
  }
}

Parameter read_parameter(const SettingValue& table, const std::string& name) {
  const std::string key = "space." + excerpt(name);
  const std::string takes = "one range or choice";
  if (!is_table(table) || table.items.empty()) {
    const char* advice = table.kind == Written::list
                             ? "write { choice = [...] }, or { uniform = [LOW, HIGH] }"
                             : "write { uniform = [LOW, HIGH] }, or { choice = [VALUE] } to fix it";
    refuse_value(table, key, takes, advice);
  }
  const std::vector<std::string> names = range_names();
  for (const SettingValue& member : table.items) {
    if (holds(names, member.name)) continue;
    throw InputError(fmt::format("{}: unknown key '{}.{}'; {}", member.origin, key,
                                 excerpt(member.name), suggest(member.name, names)));
  }
  if (table.items.size() > 1) {
    refuse_value(table, key, takes,
                 fmt::format("keep either {} or {}", table.items[0].name, table.items[1].name));
  }
  if (name.empty() || name.size() > kLongestParameterName || printable(name) != name ||
      name.find_first_of("{}") != std::string::npos) {
    throw InputError(
        fmt::format("{}: a parameter's name has 1 to 200 characters and no braces", table.origin));
  }
  const SettingValue& range = table.items[0];
  Parameter parameter{
      .name = name,
      .kind = static_cast<Parameter::Kind>(std::ranges::find(names, range.name) - names.begin()),
      .origin = table.origin};
  const auto read = parameter.kind == Parameter::Kind::choice ? read_choices : read_range;
  read(parameter, range, key + "." + range.name);
  return parameter;
}

/// `train.lr = { ... }` without quotes is a table in a table.
void read_parameters(SearchSpace& space, const SettingValue& table, const std::string& prefix) {
  for (const SettingValue& member : table.items) {
    const std::string name = prefix + plain_name(member);
    if (is_table(member) && std::ranges::any_of(member.items, is_table)) {
      read_parameters(space, member, name + ".");
      continue;
    }
    Parameter parameter = read_parameter(member, name);
    const auto earlier = std::ranges::find(space, name, &Parameter::name);
    if (earlier == space.end()) {
      space.push_back(std::move(parameter));
    } else if (table.partial) {
      *earlier = std::move(parameter);
    } else {
      throw InputError(fmt::format("{}: space.{} is also stated at {}; keep one", member.origin,
                                   excerpt(name), earlier->origin));
    }
    if (space.size() <= kMaxParameters) continue;
    throw InputError(
        fmt::format("{}: a space has at most {} parameters", member.origin, kMaxParameters));
  }
}

/// Also true for a slip such as { loguniform = [1, 2] }, so that it is refused and not passed on.
bool is_meant_as_range(const SettingValue& value) {
  return is_table(value) && std::ranges::any_of(value.items, [](const SettingValue& member) {
           return member.kind == Written::list &&
                  std::ranges::any_of(range_names(), [&](const std::string& name) {
                    return edit_distance(member.name, name) <= name.size() / 4;
                  });
         });
}

void add_with_inner_ranges(SearchSpace& space, const Parameter& parameter);

/// `place` has the name, parent, branch and path that a range at `value` gets.
void add_ranges_in(SearchSpace& space, const SettingValue& value, const Parameter& place) {
  if (!is_meant_as_range(value)) {
    for (std::size_t item = 0; item < value.items.size(); ++item) {
      Parameter deeper = place;
      deeper.name += "." + name_of_item(value, item);
      deeper.path.value().push_back(item);
      add_ranges_in(space, value.items[item], deeper);
    }
    return;
  }
  Parameter range;
  try {
    range = read_parameter(value, place.name);
  } catch (const InputError& error) {
    throw InputError(fmt::format(
        "{}. To pass the tables in a choice on as they are, set study.conditional = false",
        error.what()));
  }
  range.parent = place.parent;
  range.branches = place.branches;
  range.path = place.path;
  add_with_inner_ranges(space, range);
}

void add_with_inner_ranges(SearchSpace& space, const Parameter& parameter) {
  const int parent = static_cast<int>(space.size());
  space.push_back(parameter);
  if (space.size() > kMaxParameters) {
    throw InputError(fmt::format("{}: a space has at most {} parameters, with those inside choices",
                                 parameter.origin, kMaxParameters));
  }
  for (int branch = 0; branch < std::ssize(parameter.choices); ++branch) {
    add_ranges_in(space, parameter.choices[branch],
                  {.name = parameter.name,
                   .parent = parent,
                   .branches = {branch},
                   .path = std::vector<std::size_t>()});
  }
}

std::string word_in(const SettingValue& value, const std::string& key) {
  check_plain(value, key);
  if (const std::optional<std::string> text = text_in(value)) return *text;
  if (value.kind != Written::integer) refuse_value(value, key, "text", "write it in quotes");
  return std::to_string(value.integer);
}

void read_dotted(std::map<std::string, SettingValue>& target, const SettingValue& table,
                 const std::string& prefix) {
  for (const SettingValue& member : table.items) {
    const std::string name = prefix + plain_name(member);
    if (is_table(member) && !member.items.empty()) {
      read_dotted(target, member, name + ".");
    } else {
      target[name] = member;
      target[name].typed.reset();
    }
  }
}

std::string inline_table(const std::vector<std::string>& members) {
  return members.empty() ? "" : fmt::format("{{ {} }}", fmt::join(members, ", "));
}

template <class Map, class Write>
std::string map_toml(const Map& map, Write write) {
  std::vector<std::string> members;
  members.reserve(map.size());
  for (const auto& [name, value] : map) {
    members.push_back((is_word(name) ? name : toml_text(name)) + " = " + write(value));
  }
  return inline_table(members);
}

}  // namespace

std::string parameter_toml(const Parameter& parameter) {
  SettingValue list{.kind = Written::list, .items = parameter.choices};
  if (parameter.kind != Parameter::Kind::choice) {
    list.items = {value_of_parameter(parameter, parameter.low),
                  value_of_parameter(parameter, parameter.high)};
  }
  return fmt::format("{} = {{ {} = {} }}",
                     is_word(parameter.name) ? parameter.name : toml_text(parameter.name),
                     range_names().at(static_cast<std::size_t>(parameter.kind)), value_toml(list));
}

Field space_field(SearchSpace& target) {
  const std::string takes = "a table of parameters";
  return {takes,
          [&target, takes](const SettingValue& table, const std::string& key) {
            if (!is_table(table)) refuse_value(table, key, takes, "write [space] above them");
            if (!table.partial) target.clear();
            read_parameters(target, table, "");
          },
          [&target] {
            std::vector<std::string> members;
            for (const Parameter& parameter : target) {
              if (!parameter.is_inner()) members.push_back(parameter_toml(parameter));
            }
            return inline_table(members);
          }};
}

void add_inner_ranges(SearchSpace& space) {
  const SearchSpace stated = std::exchange(space, {});
  for (const Parameter& parameter : stated) add_with_inner_ranges(space, parameter);
  for (const Parameter& range : space) {
    if (!range.is_inner() || range.name == space[range.parent].name) continue;
    const auto twin = std::ranges::find(stated, range.name, &Parameter::name);
    if (twin == stated.end()) continue;
    throw InputError(fmt::format("{}: space.{} is also stated inside a choice at {}; keep one",
                                 twin->origin, excerpt(range.name), range.origin));
  }
}

Field tables_field(std::vector<SettingValue>& target, std::string example) {
  const std::string takes = "a list of tables";
  return {takes,
          [&target, takes, example = std::move(example)](const SettingValue& list,
                                                         const std::string& key) {
            if (list.kind != Written::list || !std::ranges::all_of(list.items, is_table)) {
              refuse_value(list, key, takes, "write it as " + example);
            }
            check_plain(list, key);
            target = with_sorted_members(list).items;
          },
          [&target] {
            return target.empty() ? "" : value_toml({.kind = Written::list, .items = target});
          }};
}

Field words_field(std::vector<std::string>& target, std::string example) {
  const std::string takes = "a list of texts";
  return {takes,
          [&target, takes, example = std::move(example)](const SettingValue& list,
                                                         const std::string& key) {
            if (list.kind != Written::list)
              refuse_value(list, key, takes, "write it as " + example);
            target.clear();
            for (const SettingValue& item : list.items) {
              target.push_back(word_in(item, "each item of " + key));
            }
          },
          [&target] {
            std::vector<std::string> items(target.size());
            std::ranges::transform(target, items.begin(), toml_text);
            return items.empty() ? "" : fmt::format("[{}]", fmt::join(items, ", "));
          }};
}

Field variables_field(std::map<std::string, std::string>& target) {
  const std::string takes = "a table of texts";
  return {takes,
          [&target, takes](const SettingValue& table, const std::string& key) {
            if (!is_table(table)) refuse_value(table, key, takes, R"(write it as { NAME = "x" })");
            if (!table.partial) target.clear();
            for (const SettingValue& member : table.items) {
              target[plain_name(member)] = word_in(member, key + "." + excerpt(member.name));
            }
          },
          [&target] { return map_toml(target, toml_text); }};
}

Field dotted_keys_field(std::map<std::string, SettingValue>& target) {
  const std::string takes = "a table of the job's keys";
  return {takes,
          [&target, takes](const SettingValue& table, const std::string& key) {
            if (!is_table(table)) refuse_value(table, key, takes, "write it as { stop.steps = 1 }");
            check_plain(table, key);
            if (!table.partial) target.clear();
            read_dotted(target, table, "");
          },
          [&target] { return map_toml(target, value_toml); }};
}

Field size_field(std::int64_t& target) {
  const std::string takes = R"(a size, such as "500M" or "2G")";
  return {takes,
          [&target, takes](const SettingValue& value, const std::string& key) {
            if (value.kind != Written::text && !value.is_number()) refuse_value(value, key, takes);
            try {
              target = parse_bytes(value_text(value));
            } catch (const InputError& error) {
              throw InputError(fmt::format("{}: {}: {}", value.origin, key, error.what()));
            }
          },
          [&target] { return std::to_string(target); }};
}

}  // namespace rollq
