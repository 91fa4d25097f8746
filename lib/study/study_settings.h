// A study's settings. docs/tuning.md explains each key.
#pragma once

#include <map>
#include <optional>

#include "lib/command/command_settings.h"
#include "lib/job/job_settings.h"
#include "lib/study/search_space.h"

namespace rollq {

constexpr std::int64_t kMaxTrials = 1'000'000;
constexpr int kMaxSeeds = 100;
/// The winner's schedule takes two points for each, and a job's schedule has at most a thousand.
constexpr int kMaxGenerations = 500;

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

struct ConfirmSettings {
  /// 0 for no confirmation.
  int trials = 0;
  int seeds = 5;
};

struct PbtSettings {
  /// 0 for a study without [pbt].
  int population = 0;
  /// Updates in a generation.
  int every = 10;
  double quantile = 0.25;
  double resample = 0.25;
  double factor = 1.2;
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
  /// Not a key: for each algorithm that the space names, the keys that only its others take.
  std::map<std::string, std::vector<std::string>> foreign_keys;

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
  /// Seconds of search, over all resumes.
  std::optional<double> time;
  /// Whether a range inside a choice is drawn from, and a trial is spared other algorithms' keys.
  bool conditional = true;
  /// Tables of parameters, for the first trials.
  std::vector<SettingValue> start_with;
  ConfirmSettings confirm;
  PbtSettings pbt;

  PrunerKind pruner = PrunerKind::none;
  PrunerSettings asha;
  PrunerSettings median;
  SearchSpace space;
  TrialSettings trial;

  bool trains() const { return !trial.job.empty(); }
  const PrunerSettings& pruning() const { return pruner == PrunerKind::median ? median : asha; }

  bool has_population() const { return pbt.population > 0; }

  /// A run's number, which is also its task's. A run is one seed of a trial, one fresh seed of a
  /// trial that is being confirmed, or one generation of a member.
  std::int64_t run_of(std::int64_t trial_number, int repeat) const {
    return trial_number * seeds + repeat;
  }
  static std::int64_t confirmation_run(std::int64_t trial_number, int index) {
    return (kMaxTrials + trial_number) * kMaxSeeds + index;
  }
  std::int64_t member_run(std::int64_t generation, std::int64_t member) const {
    return generation * pbt.population + member;
  }

  static bool is_confirmation(std::int64_t run) { return run >= confirmation_run(0, 0); }
  /// Whether it is begun, judged and recorded by itself, and not with the other runs of its trial.
  bool is_single(std::int64_t run) const { return has_population() || is_confirmation(run); }

  std::int64_t trial_of(std::int64_t run) const {
    if (is_confirmation(run)) return run / kMaxSeeds - kMaxTrials;
    return has_population() ? run % pbt.population : run / seeds;
  }
  /// What is added to the seed. Those of a confirmation follow those of the search.
  int repeat_of(std::int64_t run) const {
    return static_cast<int>(is_confirmation(run) ? seeds + run % kMaxSeeds : run % seeds);
  }
  std::int64_t generation_of(std::int64_t run) const { return run / pbt.population; }
};

}  // namespace rollq
