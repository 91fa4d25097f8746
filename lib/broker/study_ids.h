// A study is submitted, reported on and stopped by whoever drives it, a submitter or a learner. So
// its records and those of its trials have subjects of their own, which both roles may write.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/broker/names.h"

namespace rollq {

/// "study-0123456789"
std::string new_study_id();

/// "trial-0123456789-", which the ids of its training jobs start with.
std::string trial_id_prefix(std::string_view study);
std::string trial_job_id(std::string_view study, std::int64_t run);

/// What the subjects of a job's records and events start with: "study." for those ids, else
/// nothing.
std::string_view branch_of(std::string_view id);

std::string events_subject(const Names& names, std::string_view id);

}  // namespace rollq
