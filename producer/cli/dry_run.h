// What `rollq check` does with a job's model and loss.
#pragma once

#include "lib/job/job_settings.h"

namespace rollq {

/// Makes each policy's model for its seat, and takes one gradient of a user's model or loss on a
/// made-up episode. Throws InputError, with the user's file and line where there is one.
void dry_run(JobSettings settings, const EnvSpec& env);

}  // namespace rollq
