// A log's action space, and its actions as a policy would have drawn them.
#pragma once

#include "lib/logs/staged_log.h"

namespace rollq::logs {

/// As the settings state it, or the log does, or else as the actions suggest. Throws InputError.
FlatSpace action_space_of(StagedLog& log, const DataSettings& settings);

/// `space`, with room for the choices of `other` if that is of the same form.
FlatSpace widened(FlatSpace space, const FlatSpace& other);

/// Rewrites the staged actions as rows hold them, and their probabilities to match. Throws
/// InputError at the first that is outside the space, or that its mask forbids.
void fit_actions(StagedLog& log, const FlatSpace& space, const DataSettings& settings);

}  // namespace rollq::logs
