// The part of a Study that follows running trials.
#include "lib/study/study.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/study/starting_points.h"

namespace rollq {
namespace {

/// Until the metric has been reported, a study gives up once so many of its first trials have
/// ended,
constexpr std::int64_t kFalseStarts = 10;
/// or so many of the first, or of any, have succeeded and reported other metrics.
constexpr int kSilentStarts = 3;
constexpr std::size_t kSilentTrials = 20;

/// A run that only max_t would end goes on for ever if it is NaN from its start. So it fails after
/// so many NaNs for each report that max_t allows, but not before so many in all.
constexpr std::int64_t kBlanksForEachReport = 10;
constexpr std::int64_t kFewestBlanks = 100;

constexpr std::size_t kMaxMetricNames = 50;
constexpr std::size_t kLongestTrialError = 1000;

bool is_almost(const std::string& name, const std::string& metric) {
  return edit_distance(name, metric) <= std::min<std::size_t>(2, metric.size() / 4);
}

/// A traceback ends with what went wrong, so a long error loses its middle.
std::string abridged(const std::string& error) {
  constexpr std::size_t kStartKept = kLongestTrialError / 3;
  if (error.size() <= kLongestTrialError) return error;
  const std::size_t line = error.find('\n', error.size() - (kLongestTrialError - kStartKept));
  if (line == std::string::npos) return shortened(error, kLongestTrialError);
  return shortened(error, kStartKept) + error.substr(line);
}

std::string only_blanks(const std::string& metric, std::int64_t blanks) {
  return fmt::format("its {} was NaN or null in {}, and never a number", metric,
                     counted(blanks, "report"));
}

TrialOutcome failed_with(std::string error, std::int64_t iterations) {
  return {.status = TrialStatus::failed, .iterations = iterations, .error = std::move(error)};
}

}  // namespace

void Study::record(Record made) {
  apply(made);
  records_.push_back(std::move(made));
}

void Study::take_over() {
  for (const std::int64_t trial : std::set(stopped_)) {
    if (trials_[trial].job == job_.job) start(trial, trials_[trial].point);
  }
  for (const auto& [run, single] : single_runs_) {
    if (!single.outcome && single.job == job_.job) start_single(run);
  }
}

bool Study::has_more_trials() const {
  if (settings_.has_population() || is_out_of_time()) return false;
  return std::ssize(trials_) < settings_.trials ||
         (!stopped_.empty() && *stopped_.begin() < settings_.trials);
}

bool Study::has_more() const {
  if (!settings_.has_population()) return has_more_trials() || next_single_run();
  return !is_out_of_time() && (!is_last_generation_ || next_single_run());
}

bool Study::can_begin(int concurrency) const {
  if (halted_) return false;
  if (has_more_trials()) return std::ssize(live_) < concurrency;
  return std::ssize(live_) < std::int64_t{concurrency} * settings_.seeds && has_more() &&
         (live_.empty() || next_single_run());
}

void Study::fill(int concurrency) {
  while (can_begin(concurrency)) {
    if (has_more_trials()) {
      const std::int64_t trial = stopped_.empty() ? std::ssize(trials_) : *stopped_.begin();
      start(trial, stopped_.empty() ? next_point(trial) : trials_[trial].point);
    } else if (const std::optional<std::int64_t> run = next_single_run()) {
      start_single(*run);
    } else if (records_.empty()) {
      begin_generation();
    } else {
      return;
    }
  }
}

Point Study::next_point(std::int64_t trial) const {
  const SearchQuestion question{settings_.space, static_cast<std::uint64_t>(settings_.seed), trial,
                                history_};
  if (trial >= std::ssize(settings_.start_with)) return search_(question);
  RandomStream random = question.random();
  return starting_point(settings_.space, settings_.start_with[trial], random);
}

void Study::start(std::int64_t trial, Point point) {
  record(TrialBegun{trial, std::move(point)});
  stopped_.erase(trial);
  set_status(trials_[trial], TrialStatus::running);
  live_[settings_.run_of(trial, 0)].runs.resize(settings_.seeds);
  for (int repeat = 0; repeat < settings_.seeds; ++repeat) {
    orders_.push_back({RunOrder::Kind::launch, settings_.run_of(trial, repeat)});
  }
}

std::int64_t Study::group_of(std::int64_t run) const {
  return settings_.is_single(run) ? run : run - settings_.repeat_of(run);
}

LiveRun* Study::live_run(std::int64_t run) {
  const auto found = live_.find(group_of(run));
  if (found == live_.end()) return nullptr;
  LiveRun& live = found->second.runs.at(run - found->first);
  return live.end ? nullptr : &live;
}

void Study::stop_run(std::int64_t run) {
  LiveRun* live = live_run(run);
  if (live == nullptr || std::exchange(live->told_to_stop, true)) return;
  orders_.push_back({RunOrder::Kind::stop, run});
}

void Study::stop_group(std::int64_t group) {
  for (int index = 0; index < std::ssize(live_.at(group).runs); ++index) stop_run(group + index);
}

void Study::halt() {
  halted_ = true;
  for (const auto& [group, live] : live_) stop_group(group);
}

void Study::add_seconds(double more) {
  const bool had_time = !is_out_of_time();
  seconds_ += more;
  if (!live_.empty() && StudySettings::is_confirmation(live_.begin()->first)) {
    confirmation_seconds_ += more;
  }
  if (!is_out_of_time()) return;
  if (had_time) record(TimePassed{seconds_});
  for (const auto& [group, live] : live_) {
    if (StudySettings::is_confirmation(group) || live.verdict || halted_ ||
        std::ranges::all_of(live.runs, &LiveRun::is_over)) {
      continue;
    }
    TrialOutcome so_far = outcome_at(live.latest(), TrialStatus::pruned);
    if (so_far.value && !settings_.has_population()) decide(group, std::move(so_far));
    stop_group(group);
  }
}

void Study::on_attempt(std::int64_t run) {
  LiveRun* live = live_run(run);
  if (live == nullptr) return;
  if (live->complete) return stop_run(run);
  *live = {.told_to_stop = live->told_to_stop};
}

void Study::on_metric(std::int64_t run, const std::string& name, std::int64_t step, double value) {
  if (name != settings_.metric) {
    if (!has_seen_metric_) on_other_metric(run, name, step);
    return;
  }
  has_seen_metric_ = true;
  LiveRun* live = live_run(run);
  // What a run reports as it is being stopped says nothing of how it would have gone on.
  if (live == nullptr || live->told_to_stop) return;
  if (live->complete) return stop_run(run);
  if (std::isnan(value) && live->latest.reports == 0) return on_blank(run, step);
  const PrunerSettings& pruning = settings_.pruning();
  if (pruning.time == PrunerTime::step && step < 0) {
    return give_up(
        {fmt::format(R"(the pruner's time is "step", and trial {} reported {} without )"
                     R"(one; report a step with it, or start a new study with time = "reports")",
                     settings_.trial_of(run), name),
         true});
  }
  const std::int64_t time = pruning.time == PrunerTime::step ? step : live->latest.reports + 1;
  live->add(flipped(value), time, step, settings_.score);
  if (pruning.max_t && time >= *pruning.max_t) {
    live->complete = true;
    orders_.push_back({RunOrder::Kind::finish, run});
  } else if (const std::int64_t rung = pruner_.rung_at(time);
             rung > live->latest.rung && !settings_.is_single(run)) {
    live->latest.rung = rung;
    live->marks.push_back(live->latest);
  } else {
    return;
  }
  judge(group_of(run));
}

void Study::on_blank(std::int64_t run, std::int64_t step) {
  const std::int64_t blanks = ++live_run(run)->blanks;
  const PrunerSettings& pruning = settings_.pruning();
  if (!pruning.max_t) return;
  const bool is_late =
      pruning.time == PrunerTime::step
          ? step >= *pruning.max_t
          : blanks >= std::max(kFewestBlanks, kBlanksForEachReport * *pruning.max_t);
  if (is_late) fail_run(run, only_blanks(settings_.metric, blanks));
}

void Study::on_unreadable_metric(std::int64_t run, const std::string& why) {
  const LiveRun* live = live_run(run);
  if (live == nullptr || live->told_to_stop || live->complete) return;
  fail_run(run, fmt::format("its {} cannot be read: {}", settings_.metric, why));
}

void Study::fail_run(std::int64_t run, const std::string& error) {
  decide(group_of(run), failed_with(error, live_run(run)->latest.reports));
}

void Study::judge(std::int64_t group) {
  const std::int64_t trial = settings_.trial_of(group);
  LiveTrial& live = live_.at(group);
  while (!live.verdict && !live.interrupted) {
    const std::vector<RunMark> marks = live.take_rung(trials_[trial].passed_rung);
    if (marks.empty()) return;
    const RunMark all = joined(marks);
    const RungEntry entry{all.rung, pruner_.entry_of(all.standing)};
    if (pruner_.passes(all.rung, all.standing)) {
      record(RungPassed{trial, entry});
    } else {
      decide(group, outcome_at(marks, TrialStatus::pruned), entry);
    }
  }
}

void Study::decide(std::int64_t group, TrialOutcome outcome, std::optional<RungEntry> entry) {
  live_.at(group).verdict = TrialEnded{settings_.trial_of(group), std::move(outcome), entry};
  stop_group(group);
}

TrialOutcome Study::outcome_at(const std::vector<RunMark>& marks, TrialStatus status) const {
  const RunMark all = joined(marks);
  if (all.reports == 0) return failed_with(fmt::format("it reported no {}", settings_.metric), 0);
  if (!std::isfinite(all.standing.score)) {
    return failed_with(fmt::format("its {} is NaN or infinite", settings_.metric), all.reports);
  }
  // Adding zero turns -0 into 0.
  TrialOutcome outcome{status,  flipped(all.standing.score) + 0.0, {}, all.reports, all.time,
                       all.step};
  for (const RunMark& mark : marks) outcome.values.push_back(flipped(mark.standing.score));
  return outcome;
}

void Study::on_end(std::int64_t run, RunEnd end) {
  LiveRun* ended = live_run(run);
  if (ended == nullptr) return;
  ended->end = std::move(end);
  const LiveTrial& live = live_.at(group_of(run));
  if (!live.verdict) weigh_end(run);
  if (std::ranges::all_of(live.runs, [](const LiveRun& each) { return each.end.has_value(); })) {
    conclude(group_of(run));
  }
}

void Study::weigh_end(std::int64_t run) {
  const std::int64_t group = group_of(run);
  LiveTrial& live = live_.at(group);
  const LiveRun& ended = live.runs.at(run - group);
  const RunEnd::Kind kind = ended.complete ? RunEnd::Kind::succeeded : ended.end->kind;
  if (ended.told_to_stop && !ended.complete) {
    live.interrupted = true;
  } else if (kind == RunEnd::Kind::failed) {
    decide(group, failed_with(ended.end->error, ended.latest.reports));
  } else if (kind == RunEnd::Kind::stopped) {
    // Someone else has pruned it. A single run counts only if it is whole.
    decide(group, settings_.is_single(run) ? failed_with("it was cancelled", ended.latest.reports)
                                           : outcome_at(live.latest(), TrialStatus::pruned));
  } else if (ended.latest.reports == 0 && settings_.has_population()) {
    // Its first episodes may end in a later generation.
    decide(group, {.status = TrialStatus::done});
  } else if (ended.latest.reports == 0 && ended.blanks > 0) {
    decide(group, failed_with(only_blanks(settings_.metric, ended.blanks), 0));
  } else if (!std::isfinite(ended.latest.standing.score)) {
    if (!has_seen_metric_) silent_.insert(settings_.trial_of(run));
    decide(group, outcome_at({ended.latest}, TrialStatus::failed));
  } else {
    judge(group);
  }
}

TrialEnded Study::ending_of(std::int64_t group, const LiveTrial& live) const {
  TrialEnded ended = live.verdict.value_or(
      TrialEnded{settings_.trial_of(group), outcome_at(live.latest(), TrialStatus::done)});
  TrialOutcome& outcome = ended.outcome;
  for (const LiveRun& run : live.runs) outcome.seconds += run.end->seconds;
  outcome.host = live.runs.front().end->host;
  outcome.device = live.runs.front().end->device;
  outcome.error = abridged(outcome.error);
  ended.study_seconds = seconds_;
  return ended;
}

void Study::conclude(std::int64_t group) {
  const LiveTrial live = std::move(live_.extract(group).mapped());
  const std::int64_t trial = settings_.trial_of(group);
  if (settings_.is_single(group)) {
    conclude_single(group, live);
    const auto is_near = [&](const std::string& name) { return is_almost(name, settings_.metric); };
    if (std::ranges::any_of(other_metrics_, is_near)) require_metric();
  } else if (!live.verdict && live.interrupted) {
    set_status(trials_[trial], TrialStatus::stopped);
    stopped_.insert(trial);
  } else {
    record(ending_of(group, live));
    if (!has_seen_metric_ && !halted_ && has_more_trials()) look_for_false_start(trial);
  }
}

/// In the order in which they began, since those that fail tend to end first.
void Study::look_for_false_start(std::int64_t last_ended) {
  std::int64_t ended = 0;
  int silent = 0;
  const std::int64_t first =
      last_ended < kFalseStarts ? std::min(kFalseStarts, std::ssize(trials_)) : 0;
  for (; ended < first && trials_[ended].outcome.status >= TrialStatus::done; ++ended) {
    silent += silent_.contains(ended) ? 1 : 0;
  }
  const bool are_silent = silent >= kSilentStarts || silent_.size() >= kSilentTrials;
  if (ended == kFalseStarts || (are_silent && !other_metrics_.empty())) give_up(no_result());
}

/// A run that only max_t would end goes on for ever if the metric is misspelt. Any other name may
/// just be reported more often than the metric, so only one that is almost the same proves that.
void Study::on_other_metric(std::int64_t run, const std::string& name, std::int64_t step) {
  if (other_metrics_.size() < kMaxMetricNames) other_metrics_.insert(name);
  const PrunerSettings& pruning = settings_.pruning();
  LiveRun* live = live_run(run);
  if (!pruning.max_t || live == nullptr || !is_almost(name, settings_.metric)) return;
  const std::int64_t reports = ++live->near_misses[name];
  if ((pruning.time == PrunerTime::step ? step : reports) <= *pruning.max_t) return;
  other_metrics_.insert(name);
  require_metric();
}

void Study::require_metric() {
  if (!has_seen_metric_ && !halted_) give_up({missing_metric(), true});
}

void Study::give_up(StudyFailure failure) {
  if (!failure_) failure_ = std::move(failure);
  halt();
}

std::string Study::missing_metric() const {
  if (has_seen_metric_ || other_metrics_.empty()) return "";
  const std::vector<std::string> names(other_metrics_.begin(), other_metrics_.end());
  const std::string near = nearest(settings_.metric, names);
  return fmt::format(
      "no trial has reported study.metric, '{}'; {} names seen are: {}", settings_.metric,
      near.empty() ? "the" : fmt::format("did you mean '{}'? The", near), fmt::join(names, ", "));
}

StudyFailure Study::no_result() const {
  // A member of a population may end a generation without a report, and so is never silent.
  const bool has_ended_silently =
      !silent_.empty() ||
      (settings_.has_population() && is_last_generation_ && !other_metrics_.empty());
  if (!has_seen_metric_ && has_ended_silently) {
    if (!other_metrics_.empty()) return {missing_metric(), true};
    return {fmt::format("no trial has reported study.metric, '{}', or any other metric; a command "
                        "writes TensorBoard files under {{dir}}, appends JSON lines to the file "
                        "$ROLLQ_METRICS, or prints what trial.pattern matches",
                        settings_.metric),
            true};
  }
  const auto first = std::ranges::find(trials_, TrialStatus::failed,
                                       [](const Trial& trial) { return trial.outcome.status; });
  if (first == trials_.end()) {
    return {"study.time passed before any trial had a value; resume with a longer study.time"};
  }
  const std::string missing = missing_metric();
  return {fmt::format("{} failed, and none has a value; trial {}: {}{}",
                      counted(count(TrialStatus::failed), "trial"), first - trials_.begin(),
                      first->outcome.error, missing.empty() ? "" : ". Also, " + missing)};
}

std::optional<StudyFailure> Study::failure() const {
  if (failure_ || !live_.empty() || has_more()) return failure_;
  return best() ? failure_of_single_runs() : no_result();
}

std::vector<std::int64_t> Study::running(std::size_t most) const {
  std::vector<std::int64_t> numbers;
  for (const auto& [group, live] : live_) {
    if (numbers.size() == most) break;
    const std::int64_t trial = settings_.trial_of(group);
    if (!trials_[trial].outcome.value) numbers.push_back(trial);
  }
  return numbers;
}

TrialOutcome Study::outcome_of(std::int64_t trial) const {
  const auto live = live_.find(settings_.run_of(trial, 0));
  if (live == live_.end() || settings_.has_population()) return trials_.at(trial).outcome;
  TrialOutcome outcome = outcome_at(live->second.latest(), TrialStatus::running);
  outcome.status = TrialStatus::running;
  outcome.error.clear();
  return outcome;
}

}  // namespace rollq
