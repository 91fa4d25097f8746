// Stops trials early by comparing them with others at the same time, a rung.
//
// ASHA: Li et al. 2020, "A System for Massively Parallel Hyperparameter Tuning", in the form that
// stops a trial and never pauses it. Median stopping: Golovin et al. 2017, "Google Vizier", 3.2.2.
#pragma once

#include <map>
#include <queue>

#include "lib/study/study_settings.h"

namespace rollq {

/// What a run has reported up to some time. Each is a loss: lower is better, and infinite for
/// anything but a number.
struct Standing {
  double score = 0;
  double best = 0;
  double mean = 0;
};

/// No call takes longer than the logarithm of the number of trials.
class Pruner {
 public:
  Pruner(PrunerKind kind, const PrunerSettings& settings) : kind_(kind), settings_(settings) {}

  /// The last rung at or before `time`, counted from 0; -1 if there is none.
  std::int64_t rung_at(std::int64_t time) const;

  /// Whether a trial may go on, given those that have entered the rung before it.
  bool passes(std::int64_t rung, const Standing& standing) const;

  /// What later trials are compared with.
  double entry_of(const Standing& standing) const {
    return kind_ == PrunerKind::median ? standing.mean : standing.score;
  }

  /// An entry that is not finite is left out, so that it moves no cut-off.
  void enter(std::int64_t rung, double entry);

 private:
  /// Entries split at the cut-off, which is the worst of the leaders.
  struct Rung {
    std::priority_queue<double> leaders;
    std::priority_queue<double, std::vector<double>, std::greater<>> others;

    std::size_t size() const { return leaders.size() + others.size(); }
  };

  PrunerKind kind_;
  PrunerSettings settings_;
  std::map<std::int64_t, Rung> rungs_;
};

}  // namespace rollq
