// The run folders of a comparison: their settings, curves and scores.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rollq {

/// By key, as TOML.
using RunSettings = std::map<std::string, std::string>;

struct ScoredRun {
  std::filesystem::path folder;
  /// Which of the arguments led to it.
  std::size_t argument = 0;
  std::int64_t seed = 0;
  /// Its environment's id, or the logs of an offline job.
  std::string environment;
  /// Without its seed, its environment, and the keys that only say where and how fast it runs.
  RunSettings settings;
  /// "done", "failed", or "unfinished" if it was cancelled or is still going.
  std::string status;
  /// The metric by steps, and the steps of its last update.
  std::map<std::int64_t, double> curve;
  std::int64_t steps = 0;
  /// Empty if it is left out.
  std::optional<double> score;

  /// The metric's last value up to that step.
  std::optional<double> value_at(std::int64_t step) const;
};

struct ScoredRuns {
  std::string metric;
  /// Where all were scored; empty for each one's end.
  std::optional<std::int64_t> steps;
  std::vector<ScoredRun> runs;
  /// What was left out or is in doubt, and what to do about it.
  std::vector<std::string> notes;
};

/// Finds the runs in and under `folders`, in that order, and reads `metric`, or if that is empty
/// the best measure of return that all have. Scores none yet. Throws InputError.
ScoredRuns read_runs(std::span<const std::string> folders, const std::string& metric);

/// Scores each run that has got as far as `all.steps`, or without them each that has ended.
void score_runs(ScoredRuns& all);

/// "a, b, c and 4 more"
std::string some_of(const std::vector<std::string>& names);

}  // namespace rollq
