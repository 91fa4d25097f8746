#include "lib/env/env_params.h"

#include <algorithm>
#include <cmath>

#include "lib/env/env_settings.h"

namespace rollq {
namespace {

nlohmann::json scheduled_value(const nlohmann::json& schedule, std::int64_t steps) {
  const auto start = schedule["start"].get<double>();
  const auto end = schedule["end"].get<double>();
  const double share = static_cast<double>(steps) / schedule["steps"].get<double>();
  const double value = share < 1 ? start + (end - start) * share : end;
  if (schedule.value("whole", false)) return std::llround(value);
  return value;
}

void resolve_schedules(nlohmann::json& table, std::int64_t steps) {
  for (nlohmann::json& value : table) {
    if (is_schedule(value)) {
      value = scheduled_value(value, steps);
    } else if (value.is_object()) {
      resolve_schedules(value, steps);
    }
  }
}

}  // namespace

bool is_schedule(const nlohmann::json& value) {
  if (!value.is_object()) return false;
  const bool has_whole = value.contains("whole") && value["whole"].is_boolean();
  const auto has_number = [&](const char* name) {
    return value.contains(name) && value[name].is_number();
  };
  return value.size() == (has_whole ? 4U : 3U) && has_number("start") && has_number("end") &&
         has_number("steps");
}

std::string params_at(const std::string& params, std::int64_t steps) {
  if (params.find("\"steps\"") == std::string::npos) return params;
  nlohmann::json table = nlohmann::json::parse(params);
  resolve_schedules(table, steps);
  return table.dump();
}

std::int64_t time_limit_in(const std::string& params) {
  constexpr double kLongestLimit = 1e18;
  const auto table = nlohmann::json::parse(params, nullptr, /*allow_exceptions=*/false);
  const auto found = table.find("max_episode_steps");
  if (found == table.end() || !found->is_number()) return 0;
  return std::llround(std::ceil(std::clamp(found->get<double>(), 0.0, kLongestLimit)));
}

}  // namespace rollq
