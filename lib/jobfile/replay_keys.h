// The keys and checks that the algorithms with replay share.
#pragma once

#include "lib/jobfile/algorithm_rules.h"

namespace rollq {

/// minibatch and n_step: how transitions are drawn, from logs too.
void describe_transitions(SettingKeys& keys, ReplaySettings& replay);

/// Those, and the keys of a replay that rollouts fill.
void describe_replay(SettingKeys& keys, ReplaySettings& replay);

/// For describe_replay's keys.
void check_replay(const JobSettings& job, const KeyChecker& check);

/// Refuses train.replay_rows of this seat if they cannot fit in train.replay_megabytes.
void check_replay_fits(const JobSettings& job, const Seat& seat, const KeyChecker& check);

}  // namespace rollq
