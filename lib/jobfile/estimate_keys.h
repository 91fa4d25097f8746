// The keys of [estimate], and the names of its metrics.
#pragma once

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// What the name of each metric of an estimate starts with.
constexpr std::string_view kEstimateMetrics = "estimate.";

/// Such as "estimate.dr".
std::string metric_of(Estimator estimator);

/// Every metric that an estimate has, sorted.
std::vector<std::string> estimate_metric_names();

void describe_estimate(SettingKeys& keys, EstimateSettings& estimate);

}  // namespace rollq
