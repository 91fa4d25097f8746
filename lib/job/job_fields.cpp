#include "lib/job/job_fields.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"

namespace rollq {
namespace {

void read_schedule_table(Schedule& target, double low, double high, const SettingValue& table,
                         const std::string& key) {
  const std::vector<std::string> parts{"start", "end", "steps"};
  for (const SettingValue& part : table.items) {
    const std::string name = key + "." + excerpt(part.name);
    if (part.name == "start" || part.name == "end") {
      real_field(part.name == "start" ? target.start : target.end, low, high).read(part, name);
    } else if (part.name == "steps") {
      whole_field(target.steps, 1, kMaxSteps).read(part, name);
    } else {
      throw InputError(
          fmt::format("{}: unknown key '{}'; {}", part.origin, name, suggest(part.name, parts)));
    }
  }
  if (table.partial) return;
  for (const std::string& part : parts) {
    if (std::ranges::find(table.items, part, &SettingValue::name) != table.items.end()) continue;
    throw InputError(
        fmt::format("{}: the schedule {} lacks '{}'; write it as {{ start = 1e-3, end = 0, steps = "
                    "1_000_000 }}",
                    table.origin, key, part));
  }
}

}  // namespace

Field schedule_field(Schedule& target, double low, double high) {
  return {real_field(target.start, low, high).takes + ", or a schedule",
          [&target, low, high](const SettingValue& value, const std::string& key) {
            if (value.kind == SettingValue::Kind::table) {
              read_schedule_table(target, low, high, value, key);
            } else {
              real_field(target.start, low, high).read(value, key);
              target = Schedule::constant(target.start);
            }
          },
          [&target] {
            if (target.steps == 0) return toml_real(target.end);
            return fmt::format("{{ start = {}, end = {}, steps = {} }}", toml_real(target.start),
                               toml_real(target.end), target.steps);
          }};
}

}  // namespace rollq
