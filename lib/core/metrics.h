// The numbers that an update or an episode reports.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace rollq {

/// Numbers by name. A value may be NaN, which files show as missing.
using Metrics = std::map<std::string, double>;

/// The metrics of one update, or of the evaluation of that update's policy.
struct MetricRow {
  /// Counted from 1.
  std::int64_t update = 0;
  /// Environment steps consumed up to and including that update.
  std::int64_t steps = 0;
  /// Seconds since 1970.
  double time = 0;
  Metrics values;
};

}  // namespace rollq
