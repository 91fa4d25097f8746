// The rules of a job that span more than one key.
#pragma once

#include <string>

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// In bytes. A checkpoint is one FlatBuffer, and those end at 2 GiB.
constexpr double kLargestCheckpoint = 1500e6;

/// A checkpoint has each weight that trains with Adam's two moments.
constexpr int kTrainedCopies = 3;

/// It also has the actor as published, as sent if that differs, and for each batch under way.
inline int acting_copies(const RolloutSettings& rollout) {
  return rollout.lag + (rollout.sends_exact_policies() ? 2 : 3);
}

/// Throws InputError for a missing key, a bad environment parameter, keys that conflict, or a job
/// past a size limit. `keys` are bound to `settings` and have read `source`.
void check_job(const JobSettings& settings, const SettingKeys& keys, const std::string& source);

/// The size limits and what the algorithm asks of a seat, for a seat that became known only on a
/// worker.
void check_sizes(const JobSettings& settings, const Seat& seat);

}  // namespace rollq
