// The spaces that a checkpoint's policies learnt in, and fitting a policy to others.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// An EnvSpec, in the checkpoints of jobs whose settings do not say it all.
inline const std::string kSpecSection = "environment_spec";
inline bool saves_spec(const JobSettings& job) { return is_offline(job) || is_hosted(job.env); }

/// In what read_init_from gives: the EnvSpec that a policy learnt in, from logs or by playing.
inline std::string learnt_spec_section(const std::string& policy, bool from_logs) {
  return (from_logs ? "logged_spec/" : "played_spec/") + policy;
}

/// The environment's spec of the job that made the checkpoint. Throws FormatError.
EnvSpec saved_spec(const Checkpoint& checkpoint, const JobSettings& job);

/// Readies the policy in `section`, which learnt in `learnt`, to play `seat`. One that learnt
/// `from_logs` gets other first and last layers, so that it does there what it did in the logs:
/// they could not say which number is a choice, nor what bounds an action has. Throws InputError
/// if the spaces do not mean the same.
void fit_policy(Checkpoint& checkpoint, const std::string& section, const Seat& learnt,
                const Seat& seat, bool from_logs);

/// Does what fit_policy does, for a policy in what read_init_from gave.
void fit_starting_policy(Checkpoint& start, const JobSettings& job, const PolicySettings& policy,
                         const Seat& seat);

}  // namespace rollq
