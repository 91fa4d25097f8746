// The rules of a job that span more than one key.
#pragma once

#include <string>

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Throws InputError for a missing key, a bad environment parameter, keys that conflict, or a job
/// past a size limit. `keys` are bound to `settings` and have read `source`.
void check_job(const JobSettings& settings, const SettingKeys& keys, const std::string& source);

/// The size limits and what the algorithm asks of a seat, for a seat that became known only on a
/// worker.
void check_sizes(const JobSettings& settings, const Seat& seat);

}  // namespace rollq
