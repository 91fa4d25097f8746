// The page of `rollq dashboard` and `rollq report`: one HTML file that loads no other.
#pragma once

#include "lib/broker/status_json.h"

namespace rollq {

/// Asks the server that it came from for /api/overview and /api/job.
std::string dashboard_page();

/// Holds `jobs`, a list of what /api/job would answer, and opens on the first.
std::string report_page(const Json& jobs);

}  // namespace rollq
