// One epoch of a detached study, in a process of its own.
#pragma once

#include "learner/job_process.h"

namespace rollq {

/// SIGTERM makes it put the study back in the queue. Its trials go on meanwhile.
void run_study_process(const Profile& profile, const Assignment& assignment);

}  // namespace rollq
