// What a study's journal holds. A Study that is given them in order is as the one that made them.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lib/study/search_space.h"

namespace rollq {

/// `stopped`: it was begun and has no outcome, so a resumed study runs it again.
enum class TrialStatus : std::uint8_t { running, stopped, done, pruned, failed };

std::string_view name_of(TrialStatus status);

struct TrialOutcome {
  TrialStatus status = TrialStatus::stopped;
  /// The mean of `values`, which has one for each seed. Both are empty if it failed.
  std::optional<double> value;
  std::vector<double> values;
  /// The reports of the metric behind that value, in the run with the fewest.
  std::int64_t iterations = 0;
  /// The pruner's time at the last of them.
  std::int64_t time = 0;
  /// The step of its first run's last one; negative if there is none.
  std::int64_t step = -1;
  /// The duration of its runs together.
  double seconds = 0;
  /// Where its first run ended.
  std::string host;
  std::string device;
  std::string error;
};

/// The trials that are begun from here on run under this job of the broker's.
struct JobBegun {
  std::string job;
  /// The boot id of the machine whose `rollq tune` drives it; empty if a learner does.
  std::string boot;
};

/// That job was a learner's. It has ended, and the folder has all of it.
struct JobFetched {};

/// For the first time, or again.
struct TrialBegun {
  std::int64_t trial = 0;
  Point point;
};

struct RungEntry {
  std::int64_t rung = 0;
  /// A loss, which may be infinite.
  double loss = 0;
};

struct RungPassed {
  std::int64_t trial = 0;
  RungEntry entry;
};

struct TrialEnded {
  std::int64_t trial = 0;
  TrialOutcome outcome;
  /// The rung that it did not pass.
  std::optional<RungEntry> entry;
  /// How long the study had run by then, over all resumes.
  double study_seconds = 0;
};

/// The search has used up study.time.
struct TimePassed {
  double study_seconds = 0;
};

/// One member in one generation.
struct Member {
  /// The member whose checkpoint of the generation before it goes on from: itself, unless it was
  /// replaced.
  std::int64_t parent = 0;
  Point point;
};

struct GenerationBegun {
  std::int64_t generation = 0;
  std::vector<Member> members;
};

/// These two are of single runs: see StudySettings::is_single.
struct RunBegun {
  std::int64_t run = 0;
};

struct RunEnded {
  std::int64_t run = 0;
  /// A member may be done without a value. Its `step` is the steps that it has learnt from.
  TrialOutcome outcome;
  /// The member has reached its job's stop, so this generation is the last.
  bool is_last = false;
  double study_seconds = 0;
};

using Record = std::variant<JobBegun, JobFetched, TrialBegun, RungPassed, TrialEnded, TimePassed,
                            GenerationBegun, RunBegun, RunEnded>;

}  // namespace rollq
