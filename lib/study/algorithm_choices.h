// A study of jobs that searches over `algorithm`. Each trial gets only the keys that its own takes.
#pragma once

#include "lib/study/study_settings.h"

namespace rollq {

/// Whether this value of a parameter is a table with an algorithm and keys of the job, such as
/// { name = "ppo", train.clip = 0.1 }. Gives the member that names the algorithm, or null.
const SettingValue* algorithm_member(const Parameter& parameter, const SettingValue& value);

/// Fills in `trial.foreign_keys`, and makes each parameter for such a key conditional.
void add_algorithm_conditions(StudySettings& study);

/// Removes from a job file's table the keys that are foreign to the algorithm of `point`.
void drop_foreign_keys(const StudySettings& study, const Point& point, SettingValue& table);

}  // namespace rollq
