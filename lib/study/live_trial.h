// A trial while it runs: what each of its runs has reported, and what is to become of it.
#pragma once

#include <cmath>
#include <deque>

#include "lib/study/pruner.h"
#include "lib/study/records.h"

namespace rollq {

struct RunEnd {
  enum class Kind : std::uint8_t { succeeded, failed, stopped };

  Kind kind = Kind::succeeded;
  std::string error;
  double seconds = 0;
  std::string host;
  std::string device;
  /// Of a member's job: the steps that it has learnt from, and whether it has reached its own stop.
  std::int64_t steps = 0;
  bool is_last = false;
};

/// Where a run stood after some report.
struct RunMark {
  Standing standing{HUGE_VAL, HUGE_VAL, HUGE_VAL};
  std::int64_t reports = 0;
  std::int64_t time = 0;
  std::int64_t rung = -1;
  /// As the run gave it; negative for none.
  std::int64_t step = -1;
};

struct LiveRun {
  RunMark latest;
  double sum = 0;
  /// Its first report at each rung that the trial has yet to pass. One that reaches several rungs
  /// at once counts for the last.
  std::deque<RunMark> marks;
  /// It has reached max_t, and nothing more that it does counts.
  bool complete = false;
  bool told_to_stop = false;
  std::optional<RunEnd> end;
  /// How often it gave NaN or null for the metric before its first number.
  std::int64_t blanks = 0;
  /// How often it has reported names that are almost the metric's.
  std::map<std::string, std::int64_t> near_misses;

  void add(double loss, std::int64_t time, std::int64_t step, Score score);
  bool is_over() const { return complete || end; }
};

/// The runs that are judged together: those of a trial, or one single run.
struct LiveTrial {
  std::vector<LiveRun> runs;
  /// Set once it is pruned or has failed. It ends when all its runs have.
  std::optional<TrialEnded> verdict;
  bool interrupted = false;

  /// Takes the marks of the first rung after `passed` that all runs have reached, one for each run.
  /// A run that ended short of it gives its last. Empty if there is none yet.
  std::vector<RunMark> take_rung(std::int64_t passed);

  std::vector<RunMark> latest() const;
};

/// The mean standing, the fewest reports, the earliest time, and the step of the first.
RunMark joined(const std::vector<RunMark>& marks);

}  // namespace rollq
