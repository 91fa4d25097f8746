// The dashboard's /metrics page.
#pragma once

#include "lib/broker/status_json.h"

namespace rollq {

/// The dashboard's overview in Prometheus's text format. While the broker is away it says only so.
std::string prometheus_text(const Json& overview);

}  // namespace rollq
