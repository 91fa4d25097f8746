// A study as people see it.
#pragma once

#include <span>

#include "lib/broker/job_store.h"
#include "lib/study/study_folder.h"
#include "producer/cli/commands.h"

namespace rollq {

/// Empty if its settings cannot be read.
std::string name_of_study(const wire::JobT& job);

/// Adds what its driver cannot say: that an attached one has gone quiet.
void explain_attached(const wire::JobT& job, const Timing& timing, wire::JobStatusT& status);

/// "12 of 40 trials: 4 running, 5 done, 6 pruned, 1 failed; best ret_mean 0.93 (trial 7)"
std::string study_line(const wire::StudyProgressT& progress);

/// The first running trials and the best ones, up to `most` of each.
std::string trial_table(const Study& study, std::size_t most);

/// With the exit status that its state calls for once it has ended. `study` adds its trials, and
/// `folder` where they are.
Output study_output(const wire::JobStatusT& status, const Study* study = nullptr,
                    const StudyFolder* folder = nullptr);

/// Shows a study's table on standard error: in place on a terminal, and elsewhere now and then.
class LiveTable {
 public:
  explicit LiveTable(const Timing& timing);
  LiveTable(const LiveTable&) = delete;
  LiveTable& operator=(const LiveTable&) = delete;
  ~LiveTable() { erase(); }

  void show(const Study& study);

  /// Call it before saying anything.
  void erase();

 private:
  void draw(const std::string& text);

  bool is_terminal_;
  bool is_drawn_ = false;
  Duration period_;
  Duration longest_period_;
  Time printed_ = Clock::now();
};

}  // namespace rollq
