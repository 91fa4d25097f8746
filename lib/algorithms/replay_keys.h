// The keys and checks that the algorithms with replay share.
#pragma once

#include "lib/batch/replay_settings.h"
#include "lib/job/job_settings.h"
#include "lib/job/key_checker.h"

namespace rollq {

/// Adds minibatch and n_step, which say how transitions are drawn, from logs too.
void describe_transitions(SettingKeys& keys, ReplaySettings& replay);

/// Adds those two, and the keys of a replay that rollouts fill.
void describe_replay(SettingKeys& keys, ReplaySettings& replay);

/// Checks describe_replay's keys.
void check_replay(const JobSettings& job, const ReplaySettings& replay, const KeyChecker& check);

/// Refuses train.replay_rows of this seat if they cannot fit in train.replay_megabytes.
void check_replay_fits(const ReplaySettings& replay, const Seat& seat, const KeyChecker& check);

/// Refuses a loss in TorchScript, which is for policy gradients. check_replay includes it.
void check_transitions_loss(const JobSettings& job, const KeyChecker& check);

}  // namespace rollq
