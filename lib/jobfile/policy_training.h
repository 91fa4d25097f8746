// [policies.NAME.train]: the keys of [train] in which one policy differs from its job.
#pragma once

#include <string>
#include <vector>

#include "lib/core/setting_fields.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// The key policies.NAME.train. It takes a table too, and leaves its keys to read_policy_training.
Field policy_train_field(PolicySettings& policy);

/// For a job that has been read from `layers` and checked: lays each policy's own keys over the
/// job's, and checks them in the same way. Throws InputError.
void read_policy_training(JobSettings& job, const std::vector<SettingValue>& layers,
                          const std::string& source);

/// For two jobs with the same policies. Throws InputError if a key that a resumed run cannot change
/// differs for one of them.
void check_fixed_policy_training(const JobSettings& before, const JobSettings& now);

}  // namespace rollq
