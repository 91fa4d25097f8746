#include "lib/jobfile/params_field.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/env/env_params.h"

namespace rollq {
namespace {

using ParamJson = nlohmann::json;

/// SettingValue keeps a name that is no bare word in quotes, which JSON reads as TOML does.
std::string member_name(const SettingValue& member) {
  return member.name.starts_with('"') ? ParamJson::parse(member.name).get<std::string>()
                                      : member.name;
}

/// `value` laid over `before`: a table that only leads to a --set key keeps the other members.
ParamJson json_of(const SettingValue& value, const ParamJson& before) {
  using Kind = SettingValue::Kind;
  switch (value.kind) {
    case Kind::table: {
      ParamJson table = value.partial && before.is_object() ? before : ParamJson::object();
      for (const SettingValue& member : value.items) {
        ParamJson& slot = table[member_name(member)];
        slot = json_of(member, slot);
      }
      return table;
    }
    case Kind::list: {
      ParamJson list = ParamJson::array();
      for (const SettingValue& item : value.items) list.push_back(json_of(item, {}));
      return list;
    }
    case Kind::boolean:
      return value.boolean;
    case Kind::integer:
      return value.integer;
    case Kind::real:
      if (std::isfinite(value.real)) return value.real;
      return ParamJson::object({{kOddNumber, fmt::format("{}", value.real)}});
    case Kind::text:
    case Kind::date:
      break;
  }
  return value.text;
}

std::string toml_of(const ParamJson& value) {
  if (value.is_string()) return toml_text(value.get<std::string>());
  if (value.is_number_float()) return toml_real(value.get<double>());
  if (value.is_primitive()) return value.dump();
  std::vector<std::string> items;
  if (value.is_array()) {
    for (const ParamJson& item : value) items.push_back(toml_of(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  if (value.size() == 1 && value.contains(kOddNumber)) return value[kOddNumber].get<std::string>();
  for (const auto& member : value.items()) {
    items.push_back(param_key(member.key()) + " = " + toml_of(member.value()));
  }
  return items.empty() ? "{}" : fmt::format("{{ {} }}", fmt::join(items, ", "));
}

void check_members(const SettingValue& table, const ParamJson& read, const std::string& key) {
  for (const SettingValue& member : table.items) {
    const std::string name = key + "." + excerpt(member.name);
    if (member_name(member) == kOddNumber) {
      throw InputError(fmt::format("{}: the name of {} is reserved", member.origin, name));
    }
    if (member.kind == SettingValue::Kind::list) {
      for (const SettingValue& item : member.items) check_members(item, {}, name);
    }
    if (member.kind != SettingValue::Kind::table) continue;
    const ParamJson value =
        read.is_object() ? read.value(member_name(member), ParamJson()) : ParamJson();
    if (is_schedule(value) && value["steps"].get<double>() < 1) {
      throw InputError(fmt::format("{}: the schedule {} must last at least 1 step, not {}",
                                   member.origin, name, value["steps"].dump()));
    }
    check_members(member, value, name);
  }
}

}  // namespace

Field params_field(std::string& target, const std::string* inherited) {
  const std::string takes = "a table";
  return {takes,
          [&target, takes](const SettingValue& table, const std::string& key) {
            if (table.kind != SettingValue::Kind::table) {
              refuse_value(table, key, takes, "write it as { name = 1 }");
            }
            const ParamJson read = json_of(table, ParamJson::parse(target));
            check_members(table, read, key);
            target = read.dump();
          },
          [&target, inherited] {
            ParamJson own = ParamJson::parse(target);
            const ParamJson base = ParamJson::parse(inherited != nullptr ? *inherited : "{}");
            for (const auto& member : base.items()) {
              if (own.value(member.key(), ParamJson()).dump() == member.value().dump()) {
                own.erase(member.key());
              }
            }
            return toml_of(own);
          }};
}

std::string merged_params(const std::string& base, const std::string& over) {
  ParamJson params = ParamJson::parse(base);
  params.update(ParamJson::parse(over));
  return params.dump();
}

std::string plain_numbers(const std::string& params) {
  ParamJson table = ParamJson::parse(params);
  for (ParamJson& value : table) {
    if (!value.is_number_float()) continue;
    const auto number = value.get<double>();
    if (number == std::trunc(number) && std::abs(number) < 0x1p53) value = std::llround(number);
  }
  return table.dump();
}

std::string param_key(const std::string& name) {
  const auto is_bare = [](char letter) { return is_word({&letter, 1}); };
  return !name.empty() && std::ranges::all_of(name, is_bare) ? name : toml_text(name);
}

}  // namespace rollq
