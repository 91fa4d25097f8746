// Which runs belong together: those with the same settings, in one environment or in several.
#pragma once

#include "lib/comparison/scored_runs.h"

namespace rollq {

/// The runs with one set of settings in one environment.
struct RunCell {
  std::vector<ScoredRun*> runs;

  const std::string& environment() const { return runs.front()->environment; }
  const RunSettings& settings() const { return runs.front()->settings; }
  /// Of those that are not left out.
  std::vector<double> scores() const;
};

struct RunGroup {
  std::string name;
  /// At most one for each environment.
  std::vector<RunCell> cells;
  /// Its values of the keys in which the groups differ. Those that it lacks are missing.
  RunSettings differences;

  /// Null if it has no run there.
  const RunCell* cell_in(const std::string& environment) const;
};

/// In the order of their first runs, to which they point. Defaults and stops differ from one
/// environment to the next. So the runs under one argument are one group too, if they have one
/// algorithm and in each environment one set of settings.
std::vector<RunGroup> group_runs(std::vector<ScoredRun>& runs);

}  // namespace rollq
