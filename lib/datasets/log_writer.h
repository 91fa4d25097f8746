// Rows as RLlib's JSON, which read_log gives back exactly.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "lib/core/columns.h"
#include "lib/env/env_group.h"

namespace rollq {

/// One policy's part of a batch.
struct PolicyRows {
  /// Empty for the one policy of a job that names none.
  std::string policy;
  Seat seat;
  /// As lib/batch/rows.h has them; empty if it made no decision.
  Columns rows;
};

/// Whole lines, to append to a file named *.json: SampleBatches for a single policy without a name,
/// and otherwise MultiAgentBatches. An episode may go on in a later call's lines or a later file;
/// a folder is read in the order of its names, with numbers in them compared as numbers.
/// With `whole_episodes`, each agent's first row here is its episode's first, and `t` is written.
std::string rllib_lines(std::span<const PolicyRows> batch, bool whole_episodes);

/// Gives `take` the columns of each of those lines as arrays, without `infos`. `actions` is the
/// JSON text of its list, since an action may have members.
void for_each_step_table(const PolicyRows& part, bool whole_episodes,
                         const std::function<void(const Columns&)>& take);

}  // namespace rollq
