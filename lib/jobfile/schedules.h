// A job's schedules, and those among them that stretch to its stop.
#pragma once

#include "lib/job/job_settings.h"

namespace rollq {

NamedSchedules schedules_of(JobSettings& job);

/// Raises the horizon of each schedule that stretches to the first stop that is counted in steps
/// or updates, if the job has one.
void stretch_schedules(JobSettings& job);

/// A sentence for each schedule that stretches, and whose horizon a resume moves. Both jobs have
/// the same policies.
std::vector<std::string> notes_on_stretching(const JobSettings& before, const JobSettings& now);

}  // namespace rollq
