// Metrics as TensorBoard reads them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "lib/core/metrics.h"

namespace rollq {

/// One record with the row's finite values as the scalars GROUP/NAME, at its environment steps.
std::string event_record(std::string_view group, const MetricRow& row);

/// Writes `records` to a new event file in `folder`, empties those that earlier calls wrote there,
/// and returns the file, for more records to be appended. A TensorBoard that is already running
/// forgets the earlier files' points when it reaches this one. Throws Error.
std::filesystem::path replace_event_file(const std::filesystem::path& folder,
                                         std::string_view records);

}  // namespace rollq
