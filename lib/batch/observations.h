// A batch's observations and memory, as a trainer takes them. Pure functions.
#pragma once

#include <span>

#include "lib/batch/returns.h"
#include "lib/model/model_spec.h"

namespace rollq {

/// staged::kObservation, unfiltered, and what goes with it: for bytes the frames of each, and for
/// a model with memory its sequences. Final observations follow the rows if there is a critic.
/// Frames of bytes are not stacked, so they take no more room than in `rows`.
Columns staged_observations(const ModelSpec& model, const Columns& rows,
                            std::span<const RowSegment> segments);

/// The staged observations, with the rows' actions and any masks.
Columns staged_decisions(const ModelSpec& model, const Columns& rows,
                         std::span<const RowSegment> segments);

/// For users' Python: those with the final observations in any case, and the user's column
/// "next_row", which is the staged row after each decision, or its own after a termination.
Columns staged_with_next_rows(ModelSpec model, const Columns& rows,
                              std::span<const RowSegment> segments);

}  // namespace rollq
