// A log's action space, and its actions as a policy would have drawn them.
#pragma once

#include "lib/datasets/staged_log.h"

namespace rollq::logs {

/// As the settings state it, or the log does, or else as the actions suggest. Throws InputError.
Space action_space_of(StagedLog& log, const DataSettings& settings);

/// Where the seat's choices were inferred from one log, makes room for those of another.
void widen_choices(Seat& seat, const StagedLog& other);

/// Rewrites the staged actions as rows hold them, and their probabilities to match. Throws
/// InputError at the first that is outside the space, or that its mask forbids.
void fit_actions(StagedLog& log, const Seat& seat, const DataSettings& settings);

}  // namespace rollq::logs
