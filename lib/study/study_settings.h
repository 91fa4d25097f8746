// A study's settings. docs/tuning.md explains each key.
#pragma once

#include <map>
#include <optional>

#include "lib/command/command_settings.h"
#include "lib/job/job_settings.h"
#include "lib/study/search_space.h"

namespace rollq {

constexpr std::int64_t kMaxTrials = 1'000'000;

enum class Goal : std::uint8_t { max, min };

/// Which of a run's reports make its value.
enum class Score : std::uint8_t { last, best, mean };

enum class PrunerKind : std::uint8_t { none, asha, median };
enum class PrunerTime : std::uint8_t { reports, step };

struct PrunerSettings {
  PrunerTime time = PrunerTime::reports;
  std::optional<std::int64_t> max_t;
  std::int64_t grace = 1;
  /// ASHA only.
  int reduction = 4;
  /// Median stopping only.
  std::int64_t every = 1;
  int min_trials = 5;
};

struct TrialSettings {
  /// A job file, as an absolute path; empty in a study of commands.
  std::string job;
  /// Not a key: that file's text.
  std::string job_text;
  /// Which release's defaults that job has, unless it states them.
  int defaults = kNewestDefaults;
  /// By dotted key, laid over the job file in every trial.
  std::map<std::string, SettingValue> set;

  /// With its placeholders still in it.
  CommandSettings command;
  /// Where its relative paths start, as an absolute path.
  std::string base;
};

struct StudySettings {
  std::string name;
  std::string metric;
  Goal mode = Goal::max;
  std::int64_t trials = 0;
  std::string search;
  Score score = Score::last;
  /// Trials at once; 0 for as many as there is room for.
  int concurrency = 0;
  std::int64_t seed = 1;
  /// Runs in each trial.
  int seeds = 1;

  PrunerKind pruner = PrunerKind::none;
  PrunerSettings asha;
  PrunerSettings median;
  SearchSpace space;
  TrialSettings trial;

  bool trains() const { return !trial.job.empty(); }
  const PrunerSettings& pruning() const { return pruner == PrunerKind::median ? median : asha; }

  /// A run's number, which is also its task's.
  std::int64_t run_of(std::int64_t trial_number, int repeat) const {
    return trial_number * seeds + repeat;
  }
  std::int64_t trial_of(std::int64_t run) const { return run / seeds; }
  int repeat_of(std::int64_t run) const { return static_cast<int>(run % seeds); }
};

}  // namespace rollq
