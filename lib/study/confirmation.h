// study.confirm: the best trials run again on fresh seeds, and those runs alone pick the winner.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/study/study_settings.h"

namespace rollq {

struct Candidate {
  std::int64_t trial = 0;
  /// Of its runs that are done, in the order of their seeds.
  std::vector<double> values;
  /// Their mean, once all are done.
  std::optional<double> value;
  /// Of its first run that failed. Such a candidate cannot win.
  std::string error;
};

struct Winner {
  std::int64_t trial = 0;
  double value = 0;
  /// Both need two seeds.
  std::optional<double> standard_error;
  /// The best of several means is still a little lucky. This is not: it is the mean over the seeds
  /// of that seed's value for the candidate that the other seeds would pick.
  std::optional<double> held_out;
};

/// Empty if no candidate has a value. Of equals the first wins.
std::optional<Winner> winner_among(const std::vector<Candidate>& candidates, Goal mode);

}  // namespace rollq
