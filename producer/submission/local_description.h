// Learns an environment's spaces on this machine, without a worker.
#pragma once

#include "lib/hosted/env_factory.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Tells of a long wait, but only once at a terminal, where it would break into a debugger's lines.
Pulse note_of_waiting(const std::string& name);

/// As evaluations have it, with every seat's spaces declared. A hosted one is started from the
/// source that `settings` have attached, or else from its files.
EnvSpec describe_env_here(JobSettings settings);

}  // namespace rollq
