#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// For what starting_weights gave: each policy that learnt continuous actions from logs gets the
/// units of the seat that it is to play. See convert_action_units.
void convert_starting_units(Checkpoint& start, const JobSettings& settings, const EnvSpec& spec);

}  // namespace rollq
