// The kinds of value that only job files have.
#pragma once

#include <cstdint>
#include <string>

#include "lib/core/setting_fields.h"
#include "lib/job/job_settings.h"

namespace rollq {

constexpr std::size_t kLongestJobName = 200;
constexpr std::int64_t kMaxSteps = 1'000'000'000'000'000;

/// A number, a table such as { start, end, steps } of which --set may change one part, or a list of
/// [step, value].
Field schedule_field(Schedule& target, double low, double high);

}  // namespace rollq
