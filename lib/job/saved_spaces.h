// The spaces that a checkpoint's policies learnt in, and fitting a policy from logs to others.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// An EnvSpec, in the checkpoints of jobs whose settings do not say it all.
inline const std::string kSpecSection = "environment_spec";
inline bool saves_spec(const JobSettings& job) { return is_offline(job) || is_hosted(job.env); }

/// In what starting_weights gives: the EnvSpec of the logs that a policy learnt from, if it did.
inline std::string logged_spec_section(const std::string& policy) {
  return "logged_spec/" + policy;
}

/// Of the job that made the checkpoint. Throws FormatError.
EnvSpec saved_spec(const Checkpoint& checkpoint, const JobSettings& job);

/// A policy's continuous actions are stretched over its space's bounds, which a log need not have.
/// This changes the named policy in the checkpoint, and its algorithm's weights if those are there,
/// so that it does in `to` what it did in `from`. It leaves spaces of different sizes to other
/// checks. Throws InputError for a TorchScript model, whose last layer is not known.
void convert_action_units(Checkpoint& checkpoint, const std::string& policy, const FlatSpace& from,
                          const FlatSpace& to);

}  // namespace rollq
