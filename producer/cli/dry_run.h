// What `rollq check` does with a job's model and loss.
#pragma once

#include "lib/job/job_settings.h"

namespace rollq {

/// Makes each policy's model for its seat. With a user's model or loss, the job's algorithm then
/// learns from a made-up episode. Throws InputError, with the user's file and line where there is
/// one.
void dry_run(JobSettings settings, const EnvSpec& env);

}  // namespace rollq
