// Drives one study: launches its trials, and keeps its journal and status.
#pragma once

#include "lib/broker/presence.h"
#include "lib/broker/reporter.h"
#include "lib/core/error.h"
#include "lib/study/study_folder.h"
#include "producer/studies/study_pool.h"

namespace rollq {

/// The study is another driver's now, or nobody's.
class StudyLost : public Error {
 public:
  using Error::Error;
};

/// Does a Study's broker and disk work for one epoch of its job, in `rollq tune` or on a learner.
/// One thread uses it. Calls throw UnavailableError, and can be repeated.
class StudyRunner {
 public:
  struct Parts {
    Broker& broker;
    Roster& roster;
    /// It has its journal so far, unless there is no folder.
    Study& study;
    /// Null on a learner, which keeps the journal in the job's history.
    StudyFolder* folder = nullptr;
    /// From any thread: it is time for a turn.
    std::function<void()> wake;
    std::function<void()> before_saying = [] {};
  };

  StudyRunner(Parts parts, JobEntry claimed);

  /// Does what is due. Call it at each wake, and at least twice a heartbeat. Throws StudyLost.
  void turn();
  bool is_over() const { return has_begun_ && parts_.study.is_over() && is_settled(); }

  /// Its next turns stop its runs, and wait for what they leave.
  void cancel();

  const Waiting& waiting() const { return waiting_; }
  const std::vector<std::string>& notes() const { return notes_; }

  /// Writes the results and the last status, once it is_over, and returns that status.
  wire::JobStatusT conclude();

  /// For a learner. Its runs go on, and another learner takes them over.
  void leave();
  /// For a learner, after any other exception than the two above.
  void fail(const std::string& error);

  void log(const std::string& line);

 private:
  void begin();
  bool is_settled() const;
  void look_around();
  void keep_records(bool only_beginnings);
  void obey_orders();
  void mention(const std::string& line);
  void describe(wire::JobStatusT& status) const;
  wire::JobStatusT write_last(wire::JobState state, const StudyFailure& failure);

  Parts parts_;
  JobEntry claimed_;
  std::unique_ptr<TrialPool> pool_;
  bool has_begun_ = false;
  /// The broker may not yet have all that the journal was given.
  bool is_journal_behind_ = false;
  int concurrency_ = 1;
  Time counted_ = Clock::now();
  Time began_ = Clock::now();
  Time next_look_;
  /// Runs that have reached max_t, by when they are stopped.
  std::deque<std::pair<Time, std::int64_t>> finishing_;
  Waiting waiting_;
  std::vector<std::string> notes_;
  int mentions_ = 0;

  std::atomic<bool> is_cancelled_ = false;
  Mailbox<std::string> losses_;
  Reporter reporter_;
};

}  // namespace rollq
