// The logs that an online job's replay starts with.
#pragma once

#include "lib/datasets/logged_data.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Throws InputError unless the log's rows are like those that `env` would give, and replay has
/// room for all of them. The submitter checks, and the learner again with its workers' environment.
void check_prefill(const JobSettings& settings, const Log& log, const EnvSpec& env);

}  // namespace rollq
