// The page of `rollq dashboard`, `report` and `compare`: one HTML file that loads no other.
#pragma once

#include "lib/broker/status_json.h"

namespace rollq {

/// Asks the server that it came from for /api/overview and /api/job.
std::string dashboard_page();

/// Holds `jobs`, a list of what /api/job would answer, and opens on the first. Or it holds what
/// `rollq compare` found, which is an object.
std::string report_page(const Json& jobs);

}  // namespace rollq
