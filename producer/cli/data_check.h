// What `rollq check` does with an offline job's logs.
#pragma once

#include "lib/job/job_settings.h"
#include "producer/cli/commands.h"

namespace rollq {

/// `rollq check` of an offline job: reads its logs, and says what they hold.
Output check_offline_job(const JobSettings& settings, const std::string& source);

}  // namespace rollq
