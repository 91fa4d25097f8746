#include "lib/job/job_fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxSchedulePoints = 1000;

void read_schedule_table(Schedule& target, double low, double high, const SettingValue& table,
                         const std::string& key) {
  if (table.partial && !target.points.empty()) {
    throw InputError(
        fmt::format("{0}: {1} is a list of points, which has no such part; set {1} as a whole",
                    table.origin, key));
  }
  if (!table.partial) target = {};
  const std::vector<std::string> parts{"start", "end", "steps", "shape", "stretch"};
  for (const SettingValue& part : table.items) {
    const std::string name = key + "." + excerpt(part.name);
    if (part.name == "start" || part.name == "end") {
      real_field(part.name == "start" ? target.start : target.end, low, high).read(part, name);
    } else if (part.name == "steps") {
      whole_field(target.steps, 1, kMaxSteps).read(part, name);
    } else if (part.name == "shape") {
      enum_field(target.shape, {"linear", "cosine"}).read(part, name);
    } else if (part.name == "stretch") {
      boolean_field(target.stretch).read(part, name);
    } else {
      throw InputError(
          fmt::format("{}: unknown key '{}'; {}", part.origin, name, suggest(part.name, parts)));
    }
  }
  if (table.partial) return;
  for (const std::string& part : std::span(parts).first(target.stretch ? 2 : 3)) {
    if (std::ranges::find(table.items, part, &SettingValue::name) != table.items.end()) continue;
    throw InputError(
        fmt::format("{}: the schedule {} lacks '{}'; write it as {{ start = 1e-3, end = 0, steps = "
                    "1_000_000 }}",
                    table.origin, key, part));
  }
}

void read_schedule_points(Schedule& target, double low, double high, const SettingValue& list,
                          const std::string& key) {
  const std::string advice = "write it as [[0, 1e-3], [500_000, 1e-4]]";
  if (list.items.empty() || list.items.size() > kMaxSchedulePoints) {
    refuse_value(list, key, fmt::format("from 1 to {} points", kMaxSchedulePoints), advice);
  }
  target = {};
  for (const SettingValue& item : list.items) {
    if (item.kind != SettingValue::Kind::list || item.items.size() != 2) {
      refuse_value(item, "each point of " + key, "[step, value]", advice);
    }
    Schedule::Point point;
    whole_field(point.step, 0, kMaxSteps).read(item.items[0], "each step in " + key);
    real_field(point.value, low, high).read(item.items[1], "each value in " + key);
    if (!target.points.empty() && point.step < target.points.back().step) {
      throw InputError(fmt::format("{}: in {}, step {} follows step {}; put the points in order",
                                   item.origin, key, point.step, target.points.back().step));
    }
    target.points.push_back(point);
  }
}

std::string schedule_text(const Schedule& schedule) {
  std::vector<std::string> points;
  points.reserve(schedule.points.size());
  for (const auto& [step, value] : schedule.points) {
    points.push_back(fmt::format("[{}, {}]", step, toml_real(value)));
  }
  if (!points.empty()) return fmt::format("[{}]", fmt::join(points, ", "));
  if (schedule.steps == 0) return toml_real(schedule.end);
  return fmt::format("{{ start = {}, end = {}, steps = {}{}{} }}", toml_real(schedule.start),
                     toml_real(schedule.end), schedule.steps,
                     schedule.shape == Schedule::Shape::cosine ? R"(, shape = "cosine")" : "",
                     schedule.stretch ? ", stretch = true" : "");
}

}  // namespace

Field schedule_field(Schedule& target, double low, double high) {
  return {real_field(target.start, low, high).takes + ", or a schedule",
          [&target, low, high](const SettingValue& value, const std::string& key) {
            if (value.kind == SettingValue::Kind::table) {
              read_schedule_table(target, low, high, value, key);
            } else if (value.kind == SettingValue::Kind::list) {
              read_schedule_points(target, low, high, value, key);
            } else {
              real_field(target.start, low, high).read(value, key);
              target = Schedule::constant(target.start);
            }
          },
          [&target] { return schedule_text(target); }};
}

}  // namespace rollq
