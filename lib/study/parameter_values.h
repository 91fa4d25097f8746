// A trial's parameters as the user's own values, in each spelling that they are needed in.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/study/search_space.h"

namespace rollq {

/// A choice is as it was written, with any ranges still in it.
SettingValue value_of_parameter(const Parameter& parameter, double coordinate);

/// The value of one parameter at `point`, with what was drawn in place of each range inside it.
SettingValue value_in(const SearchSpace& space, const Point& point, std::size_t index);

/// A choice without the members that are ranges, or just its `name` if no other is left.
SettingValue label_of(const SearchSpace& space, std::size_t index, double coordinate);

std::string value_toml(const SettingValue& value);
nlohmann::ordered_json value_json(const SettingValue& value);

/// For a command line or a cell: text as it is, a number in full, and a list or table as JSON.
std::string value_text(const SettingValue& value);

/// A member's name without the quotes that it has unless it is a bare word.
std::string plain_name(const SettingValue& member);

/// Null unless it is a table that has one.
const SettingValue* member_named(const SettingValue& table, std::string_view name);

/// What follows the point in the name of a range inside `value`: a member's name, or an index.
std::string name_of_item(const SettingValue& value, std::size_t index);

/// The parameters' names, each once. Ranges inside different choices may have the same name.
std::vector<std::string> column_names(const SearchSpace& space);

/// The innermost parameter of that name that is active at `point`.
std::optional<std::size_t> active_named(const SearchSpace& space, const Point& point,
                                        const std::string& name);

/// The active parameters by name, with inner ones inside their choices.
nlohmann::ordered_json params_of(const SearchSpace& space, const Point& point);

/// Short, for people; "-" if none of that name is active.
std::string shown_parameter(const SearchSpace& space, const Point& point, const std::string& name);

}  // namespace rollq
