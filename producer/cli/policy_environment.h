// The environment that `rollq eval` or `rollq collect` runs a checkpoint's policies in.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Attaches its files to `settings`: the run's own copy, unless --set has named others. If it is
/// not the one that the policies learnt in, fits them to its spaces. Throws InputError if an
/// offline job names none, or if the spaces do not mean the same.
void move_into_environment(Checkpoint& checkpoint, JobSettings& settings);

}  // namespace rollq
