// Which trials to run and to stop, and what came of them. It does no I/O and reads no clock: it is
// told what runs report, and leaves orders to obey and records to keep.
#pragma once

#include <set>

#include "lib/study/confirmation.h"
#include "lib/study/live_trial.h"
#include "lib/study/population.h"
#include "lib/study/search.h"

namespace rollq {

/// With [pbt] it is a member, as it was at the end of the last generation that gave values.
struct Trial {
  Point point;
  /// The job that it was last begun under.
  std::string job;
  std::int64_t passed_rung = -1;
  TrialOutcome outcome;
};

struct BegunRun {
  std::int64_t run = 0;
  /// The job that it was last begun under.
  std::string job;
  /// Its own if it is a single run, and else its trial's.
  TrialStatus status = TrialStatus::stopped;
};

struct RunOrder {
  enum class Kind : std::uint8_t {
    /// Its TrialBegun or RunBegun must be kept first.
    launch,
    stop,
    /// It has reached max_t. It may have a moment to save its work before it is stopped.
    finish,
  };

  Kind kind = Kind::launch;
  std::int64_t run = 0;
};

struct StudyFailure {
  std::string error;
  bool bad_input = false;
};

class Study {
 public:
  explicit Study(StudySettings settings);

  /// Takes in one record of its journal. Throws FormatError if that does not fit those before it.
  void apply(const Record& record);

  /// Launches at once the unfinished trials of its last job, which are still on the broker. Those
  /// of earlier jobs wait for their turn, before any new one.
  void take_over();

  /// Begins trials until so many run. A generation begins only once all records have been taken,
  /// so that the checkpoints and the ends of the one before are kept first.
  void fill(int concurrency);
  bool can_begin(int concurrency) const;

  /// A run starts over, so what it has reported is void. Rungs that its trial passed stay passed.
  void on_attempt(std::int64_t run);
  /// `step` is negative if there is none. NaN before a run's first number is no report.
  void on_metric(std::int64_t run, const std::string& name, std::int64_t step, double value);
  /// A report of the metric was lost, so the trial fails rather than keep an older one's value.
  void on_unreadable_metric(std::int64_t run, const std::string& why);
  void on_end(std::int64_t run, RunEnd end);

  /// A run has reported all the names that it will. Gives up if no run has reported the metric.
  void require_metric();

  /// Stops all runs and begins no more. Their trials are left to a resume.
  void halt();

  /// For the caller to take from the front.
  std::deque<RunOrder>& orders() { return orders_; }
  std::deque<Record>& records() { return records_; }

  bool is_over() const { return live_.empty() && (halted_ || !has_more()); }
  bool has_more() const;
  bool is_halted() const { return halted_; }
  bool is_out_of_time() const {
    return settings_.time && seconds_ - confirmation_seconds_ >= *settings_.time;
  }

  /// Why it gave up, or why it has no result though all its trials have ended.
  std::optional<StudyFailure> failure() const;

  /// Says what is reported in place of the study's metric; empty once that has been, or if nothing
  /// is.
  std::string missing_metric() const;

  const StudySettings& settings() const { return settings_; }
  const JobBegun& job() const { return job_; }
  /// Whether that job is a learner's, and may have results that this journal lacks.
  bool awaits_fetch() const { return awaits_fetch_; }
  const std::vector<Trial>& trials() const { return trials_; }
  std::int64_t count(TrialStatus status) const { return counts_.at(static_cast<int>(status)); }

  /// The trials that have a value, best first, and all that are done before any that was pruned.
  std::vector<std::int64_t> leaders(std::size_t most) const;
  /// The winner of a confirmation that has ended, and else the first of the leaders.
  std::optional<std::int64_t> best() const;
  std::optional<double> best_value() const;
  /// Without those that are among the leaders.
  std::vector<std::int64_t> running(std::size_t most) const;

  std::vector<BegunRun> runs() const;
  const Point& point_of(std::int64_t run) const;
  /// The run whose folder and job stand for a trial.
  std::int64_t first_run(std::int64_t trial) const;

  /// The trials that study.confirm runs again, best first; none until the search has ended.
  std::vector<Candidate> candidates() const;
  /// Empty until all their runs have ended.
  std::optional<Winner> winner() const;

  const std::vector<std::vector<Member>>& generations() const { return generations_; }
  /// The run whose last checkpoint a member's run goes on from; none in the first generation.
  std::optional<std::int64_t> parent_run(std::int64_t run) const;
  /// One for each generation behind a member's value, oldest first.
  std::vector<Ancestor> lineage(std::int64_t member) const;

  /// The outcome of a running trial, so far.
  TrialOutcome outcome_of(std::int64_t trial) const;

  /// How long it has run, over all resumes.
  double seconds() const { return seconds_; }
  /// Ends the search once study.time has passed.
  void add_seconds(double more);

 private:
  struct SingleRun {
    std::string job;
    std::optional<TrialOutcome> outcome;
  };

  void record(Record made);
  void apply_begun(const TrialBegun& begun);
  void apply_ended(const TrialEnded& ended);
  Trial& unfinished(std::int64_t trial);
  void set_status(Trial& trial, TrialStatus status);

  bool has_more_trials() const;
  Point next_point(std::int64_t trial) const;
  void start(std::int64_t trial, Point point);
  void check_inside(const Point& point) const;

  bool has_ended_run(std::int64_t run) const;
  std::vector<std::int64_t> wanted_single_runs() const;
  std::optional<std::int64_t> next_single_run() const;
  void start_single(std::int64_t run);
  void conclude_single(std::int64_t run, const LiveTrial& live);
  void apply_run_begun(std::int64_t run);
  void apply_run_ended(const RunEnded& ended);
  void begin_generation();
  void apply_generation(const GenerationBegun& begun);
  /// Empty until all runs of the newest generation have ended.
  std::vector<TrialOutcome> generation_outcomes() const;
  void score_members(const std::vector<TrialOutcome>& outcomes);
  void set_member_statuses();
  std::optional<StudyFailure> failure_of_single_runs() const;

  /// A group is the runs of one LiveTrial, and has the number of the first.
  std::int64_t group_of(std::int64_t run) const;
  LiveRun* live_run(std::int64_t run);
  void stop_run(std::int64_t run);
  void stop_group(std::int64_t group);
  void on_blank(std::int64_t run, std::int64_t step);
  void fail_run(std::int64_t run, const std::string& error);
  void judge(std::int64_t group);
  void weigh_end(std::int64_t run);
  void decide(std::int64_t group, TrialOutcome outcome, std::optional<RungEntry> entry = {});
  TrialOutcome outcome_at(const std::vector<RunMark>& marks, TrialStatus status) const;
  void conclude(std::int64_t group);
  TrialEnded ending_of(std::int64_t group, const LiveTrial& live) const;
  void look_for_false_start(std::int64_t last_ended);
  void on_other_metric(std::int64_t run, const std::string& name, std::int64_t step);
  StudyFailure no_result() const;
  void give_up(StudyFailure failure);

  /// A value as a loss, and back.
  double flipped(double number) const { return settings_.mode == Goal::max ? -number : number; }

  StudySettings settings_;
  Search search_;
  Pruner pruner_;
  JobBegun job_;
  bool awaits_fetch_ = false;
  std::vector<Trial> trials_;
  std::vector<Observation> history_;
  std::array<std::int64_t, 5> counts_{};
  std::set<std::tuple<TrialStatus, double, std::int64_t>> ranking_;
  std::set<std::int64_t> stopped_;
  double seconds_ = 0;
  /// The part of that which study.time does not count.
  double confirmation_seconds_ = 0;
  bool has_seen_metric_ = false;
  std::map<std::int64_t, SingleRun> single_runs_;
  std::vector<std::vector<Member>> generations_;
  /// The generation that `trials_` shows; negative until one has ended.
  std::int64_t scored_generation_ = -1;
  bool is_last_generation_ = false;

  /// These begin anew with each process. The first is by group.
  std::map<std::int64_t, LiveTrial> live_;
  /// The trials that ran to their end, as far as they know, without a report of the metric.
  std::set<std::int64_t> silent_;
  std::set<std::string> other_metrics_;
  bool halted_ = false;
  std::optional<StudyFailure> failure_;
  std::deque<RunOrder> orders_;
  std::deque<Record> records_;
};

}  // namespace rollq
