// The keys that DQN shares with CQL.
#pragma once

#include "lib/jobfile/algorithm_rules.h"

namespace rollq {

/// All of DqnSettings but epsilon.
void describe_q_learning(SettingKeys& keys, DqnSettings& dqn);

Readout q_readout(const JobSettings& job);

/// Refuses a seat whose action is not one choice.
void check_q_seat(const JobSettings& job, const Seat& seat, const KeyChecker& check);

}  // namespace rollq
