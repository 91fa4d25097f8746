// The kinds of value that only study files take.
#pragma once

#include <map>

#include "lib/core/setting_fields.h"
#include "lib/study/search_space.h"

namespace rollq {

/// The [space] table. A later reading replaces the parameters that it names, and adds the others.
Field space_field(SearchSpace& target);

/// Adds a conditional parameter for each range that is written inside a choice, after that choice.
void add_inner_ranges(SearchSpace& space);

/// A list of tables, kept as they are written.
Field tables_field(std::vector<SettingValue>& target, std::string example);

/// "NAME = { uniform = [0.0, 1.0] }"
std::string parameter_toml(const Parameter& parameter);

/// A list of texts, in which a whole number needs no quotes.
Field words_field(std::vector<std::string>& target, std::string example);

Field variables_field(std::map<std::string, std::string>& target);

/// Any keys, kept by their dotted names.
Field dotted_keys_field(std::map<std::string, SettingValue>& target);

/// Bytes, as a number or as parse_bytes reads them.
Field size_field(std::int64_t& target);

}  // namespace rollq
