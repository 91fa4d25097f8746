#include "lib/study/parameter_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "lib/core/text.h"

namespace rollq {
namespace {

bool is_in_choice(const Parameter& range, std::size_t parent, double choice) {
  return range.is_inner() && std::cmp_equal(range.parent, parent) &&
         holds(range.branches, static_cast<int>(choice));
}

}  // namespace

SettingValue value_of_parameter(const Parameter& parameter, double coordinate) {
  if (parameter.kind == Parameter::Kind::choice) {
    return parameter.choices.at(static_cast<std::size_t>(coordinate));
  }
  SettingValue value{
      .kind = SettingValue::Kind::real, .origin = parameter.origin, .real = coordinate};
  if (parameter.is_discrete()) {
    value.kind = SettingValue::Kind::integer;
    value.integer = static_cast<std::int64_t>(coordinate);
  }
  return value;
}

SettingValue value_in(const SearchSpace& space, const Point& point, std::size_t index) {
  SettingValue value = value_of_parameter(space[index], point[index]);
  for (std::size_t inner = index + 1; inner < space.size(); ++inner) {
    const Parameter& range = space[inner];
    if (!is_in_choice(range, index, point[index])) continue;
    SettingValue* place = &value;
    for (const std::size_t item : *range.path) place = &place->items.at(item);
    SettingValue drawn = value_in(space, point, inner);
    drawn.name = place->name;
    *place = std::move(drawn);
  }
  return value;
}

SettingValue label_of(const SearchSpace& space, std::size_t index, double coordinate) {
  SettingValue whole = value_of_parameter(space[index], coordinate);
  if (whole.kind != SettingValue::Kind::table) return whole;
  SettingValue label = whole;
  for (const Parameter& range : space) {
    if (!is_in_choice(range, index, coordinate) || range.path->empty()) continue;
    const std::string& name = whole.items.at(range.path->front()).name;
    std::erase_if(label.items, [&](const SettingValue& member) { return member.name == name; });
  }
  const bool has_ranges = std::ranges::any_of(space, [&](const Parameter& range) {
    return range.is_inner() && std::cmp_equal(range.parent, index);
  });
  return has_ranges && label.items.size() == 1 && member_named(label, "name") != nullptr
             ? label.items.front()
             : label;
}

std::string value_toml(const SettingValue& value) {
  using Kind = SettingValue::Kind;
  if (value.kind == Kind::boolean) return value.boolean ? "true" : "false";
  if (value.kind == Kind::integer) return std::to_string(value.integer);
  if (value.kind == Kind::real) return toml_real(value.real);
  if (value.kind == Kind::text) return toml_text(value.text);
  std::vector<std::string> items;
  items.reserve(value.items.size());
  for (const SettingValue& item : value.items) {
    items.push_back((value.kind == Kind::table ? item.name + " = " : "") + value_toml(item));
  }
  if (value.kind == Kind::list) return fmt::format("[{}]", fmt::join(items, ", "));
  return items.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(items, ", "));
}

nlohmann::ordered_json value_json(const SettingValue& value) {
  using Kind = SettingValue::Kind;
  if (value.kind == Kind::boolean) return value.boolean;
  if (value.kind == Kind::integer) return value.integer;
  if (value.kind == Kind::real) return value.real;
  if (value.kind == Kind::text) return value.text;
  if (value.kind == Kind::list) {
    auto list = nlohmann::ordered_json::array();
    for (const SettingValue& item : value.items) list.push_back(value_json(item));
    return list;
  }
  auto table = nlohmann::ordered_json::object();
  for (const SettingValue& member : value.items) table[plain_name(member)] = value_json(member);
  return table;
}

std::string value_text(const SettingValue& value) {
  using Kind = SettingValue::Kind;
  if (value.kind == Kind::text) return value.text;
  const bool has_items = value.kind == Kind::list || value.kind == Kind::table;
  return has_items ? value_json(value).dump() : value_toml(value);
}

std::string plain_name(const SettingValue& member) {
  if (!member.name.starts_with('"')) return member.name;
  return parse_toml("name = " + member.name, member.origin).items.at(0).text;
}

const SettingValue* member_named(const SettingValue& table, std::string_view name) {
  const auto found = std::ranges::find(table.items, name, &SettingValue::name);
  return found == table.items.end() ? nullptr : &*found;
}

std::string name_of_item(const SettingValue& value, std::size_t index) {
  return value.kind == SettingValue::Kind::table ? plain_name(value.items.at(index))
                                                 : std::to_string(index);
}

std::vector<std::string> column_names(const SearchSpace& space) {
  std::vector<std::string> names;
  for (const Parameter& parameter : space) {
    if (!holds(names, parameter.name)) names.push_back(parameter.name);
  }
  return names;
}

std::optional<std::size_t> active_named(const SearchSpace& space, const Point& point,
                                        const std::string& name) {
  for (std::size_t index = space.size(); index-- > 0;) {
    if (space[index].name == name && is_active(space, point, index)) return index;
  }
  return std::nullopt;
}

nlohmann::ordered_json params_of(const SearchSpace& space, const Point& point) {
  auto params = nlohmann::ordered_json::object();
  for (std::size_t index = 0; index < space.size(); ++index) {
    if (space[index].is_inner() || !is_active(space, point, index)) continue;
    params[space[index].name] = value_json(value_in(space, point, index));
  }
  return params;
}

std::string shown_parameter(const SearchSpace& space, const Point& point, const std::string& name) {
  constexpr std::size_t kLongestShown = 24;
  const std::optional<std::size_t> index = active_named(space, point, name);
  if (!index) return "-";
  if (!space[*index].is_discrete()) return fmt::format("{:.4g}", point[*index]);
  const SettingValue label = label_of(space, *index, point[*index]);
  const bool is_list = label.kind == SettingValue::Kind::list;
  return printable(
      shortened(value_text(is_list ? value_in(space, point, *index) : label), kLongestShown));
}

}  // namespace rollq
