// A job's status as the JSON that commands print and run folders keep.
#pragma once

#include <nlohmann/json.hpp>

#include "schema/job_status_generated.h"

namespace rollq {

using Json = nlohmann::ordered_json;

/// "queued", "running", "done", "failed" or "cancelled".
std::string state_name(wire::JobState state);

/// The keys that docs/commands.md lists for a job.
Json status_json(const wire::JobStatusT& status);

/// One line of ASCII, which no terminal obeys. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& value);

}  // namespace rollq
