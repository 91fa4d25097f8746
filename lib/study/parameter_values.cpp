#include "lib/study/parameter_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/text.h"

namespace rollq {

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

nlohmann::ordered_json params_of(const SearchSpace& space, const Point& point) {
  auto params = nlohmann::ordered_json::object();
  for (std::size_t index = 0; index < space.size(); ++index) {
    params[space[index].name] = value_json(value_of_parameter(space[index], point[index]));
  }
  return params;
}

std::string shown_parameter(const Parameter& parameter, double coordinate) {
  constexpr std::size_t kLongestShown = 24;
  if (!parameter.is_discrete()) return fmt::format("{:.4g}", coordinate);
  return printable(shortened(value_text(value_of_parameter(parameter, coordinate)), kLongestShown));
}

}  // namespace rollq
