// How a job with [data] differs from one with [env]: its keys, defaults and checks.
#pragma once

#include "lib/job/job_settings.h"
#include "lib/job/key_checker.h"

namespace rollq {

/// The same keys, of which those that mean nothing to `job`, once it has been read, write nothing.
SettingKeys for_its_source(const SettingKeys& keys, const JobSettings& job);

/// Changes nothing in an online job.
void derive_offline(JobSettings& job, const SettingKeys& keys);

/// Of any job: that its algorithm, and the keys that it states, suit where its batches come from.
void check_source(const JobSettings& job, const KeyChecker& check);

}  // namespace rollq
