// A trial's parameters as the user's own values, in each spelling that they are needed in.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/study/search_space.h"

namespace rollq {

SettingValue value_of_parameter(const Parameter& parameter, double coordinate);

std::string value_toml(const SettingValue& value);
nlohmann::ordered_json value_json(const SettingValue& value);

/// For a command line or a cell: text as it is, a number in full, and a list or table as JSON.
std::string value_text(const SettingValue& value);

/// A member's name without the quotes that it has unless it is a bare word.
std::string plain_name(const SettingValue& member);

/// By name.
nlohmann::ordered_json params_of(const SearchSpace& space, const Point& point);

/// Short, for people.
std::string shown_parameter(const Parameter& parameter, double coordinate);

}  // namespace rollq
