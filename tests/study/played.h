#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "lib/study/journal.h"

namespace rollq {

using Curve = std::vector<double>;
using Order = RunOrder::Kind;
using Ended = RunEnd::Kind;

/// Plays the broker's part.
struct Played {
  explicit Played(const StudySettings& settings, const std::string& earlier = journal_header())
      : study(settings), journal(whole_records(earlier)) {
    replay_journal(earlier, "journal", study);
  }

  bool was_told(Order kind, std::int64_t run) {
    return std::ranges::any_of(study.orders(), [&](const RunOrder& order) {
      return order.kind == kind && order.run == run;
    });
  }

  void report(std::int64_t run, const Curve& curve) {
    for (const double value : curve) study.on_metric(run, "m", -1, value);
  }

  void end(std::int64_t run, Ended kind = Ended::succeeded) {
    study.on_end(run, {kind, kind == Ended::failed ? "it crashed" : ""});
    keep_records();
  }

  void keep_records() {
    for (const Record& record : std::exchange(study.records(), {})) {
      if (keeps_journal) journal += journal_line(record);
    }
  }

  /// The next trial alone, with a run that is a function of its point.
  TrialOutcome play(const std::function<Curve(double)>& curve_of) {
    study.orders().clear();
    study.fill(1);
    const std::int64_t run = study.orders().front().run;
    report(run, curve_of(study.trials()[run].point[0]));
    end(run, was_told(Order::stop, run) ? Ended::stopped : Ended::succeeded);
    return study.outcome_of(run);
  }

  TrialOutcome play(const Curve& curve) {
    return play([&](double) { return curve; });
  }

  Study study;
  std::string journal;
  bool keeps_journal = true;
};

}  // namespace rollq
