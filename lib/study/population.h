// Population-based training: Jaderberg et al. 2017, "Population Based Training of Neural Networks",
// with truncation selection, in synchronous generations.
#pragma once

#include <span>

#include "lib/study/records.h"
#include "lib/study/study_settings.h"

namespace rollq {

/// One generation on the way to a member's present weights.
struct Ancestor {
  std::int64_t member = 0;
  Point point;
  TrialOutcome outcome;
};

/// Whether a copy gets another value of it. That is so for the numbers that a job can schedule, so
/// that one job file can repeat a member's history. All other parameters go with the weights.
bool can_change(const Parameter& parameter);

/// The members of `generation`, from those of the one before and their outcomes. Each that failed,
/// and each of the worst, becomes a copy of one of the best with perturbed parameters. At least one
/// must be done. It is a pure function, so the order in which runs ended has no effect.
std::vector<Member> next_generation(const StudySettings& study, std::int64_t generation,
                                    std::span<const Member> before,
                                    std::span<const TrialOutcome> outcomes);

}  // namespace rollq
