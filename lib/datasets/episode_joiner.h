// Joins a log's steps into episodes.
#pragma once

#include "lib/datasets/logged_data.h"
#include "lib/datasets/staged_log.h"

namespace rollq::logs {

/// Puts the steps in the order of episode, agent and step, and uses up `staged`, whose actions must
/// fit `seat` already. Throws InputError for steps that contradict each other.
Log join_episodes(StagedLog& staged, const Seat& seat, std::optional<int> time_limit);

}  // namespace rollq::logs
