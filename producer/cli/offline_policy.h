// Running a policy that learnt from logs in an environment.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// For an offline job whose environment --set names: attaches that environment's files to
/// `settings`, and puts the policy's continuous actions into its units. Throws InputError if none
/// is named, or if its spaces are not the log's.
void move_into_environment(Checkpoint& checkpoint, JobSettings& settings);

}  // namespace rollq
