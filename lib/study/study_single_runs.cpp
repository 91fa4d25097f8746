// The part of a Study that has single runs: those of a confirmation, and the generations of [pbt].
#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/statistics.h"
#include "lib/study/study.h"

namespace rollq {

bool Study::has_ended_run(std::int64_t run) const {
  const auto found = single_runs_.find(run);
  return found != single_runs_.end() && found->second.outcome;
}

std::vector<std::int64_t> Study::wanted_single_runs() const {
  std::vector<std::int64_t> wanted;
  for (int member = 0; !generations_.empty() && member < settings_.pbt.population; ++member) {
    wanted.push_back(settings_.member_run(std::ssize(generations_) - 1, member));
  }
  for (const Candidate& candidate : candidates()) {
    for (int index = 0; index < settings_.confirm.seeds; ++index) {
      wanted.push_back(StudySettings::confirmation_run(candidate.trial, index));
    }
  }
  return wanted;
}

std::optional<std::int64_t> Study::next_single_run() const {
  for (const std::int64_t run : wanted_single_runs()) {
    if (!has_ended_run(run) && !live_.contains(run)) return run;
  }
  return std::nullopt;
}

void Study::start_single(std::int64_t run) {
  live_[run].runs.resize(1);
  record(RunBegun{run});
  orders_.push_back({RunOrder::Kind::launch, run});
}

void Study::conclude_single(std::int64_t run, const LiveTrial& live) {
  if (!live.verdict && live.interrupted) return set_member_statuses();
  RunEnded ended{run, ending_of(run, live).outcome, false, seconds_};
  if (settings_.has_population()) {
    const RunEnd& end = live.runs.front().end.value();
    ended.outcome.step = end.steps;
    ended.is_last = end.is_last;
  }
  record(std::move(ended));
}

void Study::apply_run_begun(std::int64_t run) {
  const bool is_known =
      run >= 0 && (settings_.has_population()
                       ? settings_.generation_of(run) == std::ssize(generations_) - 1
                       : settings_.is_single(run) && settings_.trial_of(run) < std::ssize(trials_));
  if (!is_known || has_ended_run(run)) throw FormatError(fmt::format("run {} is out of turn", run));
  single_runs_[run].job = job_.job;
  if (settings_.has_population()) trials_[settings_.trial_of(run)].job = job_.job;
  set_member_statuses();
}

void Study::apply_run_ended(const RunEnded& ended) {
  if (!single_runs_.contains(ended.run) || has_ended_run(ended.run)) {
    throw FormatError(fmt::format("run {} is out of turn", ended.run));
  }
  single_runs_[ended.run].outcome = ended.outcome;
  has_seen_metric_ |= ended.outcome.iterations > 0;
  const double unseen = std::max(ended.study_seconds - seconds_, 0.0);
  seconds_ += unseen;
  if (StudySettings::is_confirmation(ended.run)) confirmation_seconds_ += unseen;
  if (!settings_.has_population()) return;
  is_last_generation_ |= ended.is_last;
  if (const auto outcomes = generation_outcomes(); !outcomes.empty()) {
    is_last_generation_ |=
        std::ssize(generations_) == kMaxGenerations ||
        std::ranges::count(outcomes, TrialStatus::done, &TrialOutcome::status) == 0;
    score_members(outcomes);
  }
  set_member_statuses();
}

std::vector<Candidate> Study::candidates() const {
  std::vector<Candidate> all;
  if (has_more_trials() || count(TrialStatus::running) > 0) return all;
  for (const std::int64_t trial : leaders(settings_.confirm.trials)) {
    Candidate& candidate = all.emplace_back(Candidate{trial});
    for (int index = 0; index < settings_.confirm.seeds; ++index) {
      const std::int64_t run = StudySettings::confirmation_run(trial, index);
      if (!has_ended_run(run)) continue;
      const TrialOutcome& outcome = single_runs_.at(run).outcome.value();
      if (outcome.value) candidate.values.push_back(*outcome.value);
      if (candidate.error.empty()) candidate.error = outcome.error;
    }
    if (std::ssize(candidate.values) == settings_.confirm.seeds) {
      candidate.value = mean_of(candidate.values);
    }
  }
  return all;
}

std::optional<Winner> Study::winner() const {
  const auto has_ended = [&](std::int64_t run) { return has_ended_run(run); };
  if (!std::ranges::all_of(wanted_single_runs(), has_ended)) return std::nullopt;
  return winner_among(candidates(), settings_.mode);
}

void Study::begin_generation() {
  GenerationBegun begun{std::ssize(generations_)};
  if (generations_.empty()) {
    for (int member = 0; member < settings_.pbt.population; ++member) {
      begun.members.push_back({member, next_point(member)});
    }
  } else {
    begun.members =
        next_generation(settings_, begun.generation, generations_.back(), generation_outcomes());
  }
  record(std::move(begun));
}

void Study::apply_generation(const GenerationBegun& begun) {
  const std::vector<TrialOutcome> before = generation_outcomes();
  if (!settings_.has_population() || begun.generation != std::ssize(generations_) ||
      std::ssize(begun.members) != settings_.pbt.population ||
      (begun.generation > 0 && before.empty())) {
    throw FormatError(fmt::format("generation {} is out of turn", begun.generation));
  }
  for (const Member& member : begun.members) {
    check_inside(member.point);
    if (member.parent < 0 || member.parent >= settings_.pbt.population) {
      throw FormatError("a member's parent is not in the population");
    }
  }
  generations_.push_back(begun.members);
  if (begun.generation > 0) return;
  for (const Member& member : begun.members) trials_.push_back({member.point});
  counts_.at(static_cast<int>(TrialStatus::stopped)) = settings_.pbt.population;
}

std::vector<TrialOutcome> Study::generation_outcomes() const {
  std::vector<TrialOutcome> outcomes;
  for (const std::int64_t run : wanted_single_runs()) {
    if (!has_ended_run(run)) return {};
    outcomes.push_back(single_runs_.at(run).outcome.value());
  }
  return outcomes;
}

void Study::score_members(const std::vector<TrialOutcome>& outcomes) {
  const auto has_value = [](const TrialOutcome& outcome) { return outcome.value.has_value(); };
  if (!ranking_.empty() && std::ranges::none_of(outcomes, has_value)) return;
  scored_generation_ = std::ssize(generations_) - 1;
  ranking_.clear();
  const std::vector<Trial> before = trials_;
  for (std::int64_t number = 0; number < std::ssize(trials_); ++number) {
    const Member& member = generations_.back()[number];
    TrialOutcome& outcome = trials_[number].outcome;
    trials_[number].point = member.point;
    outcome = outcomes[number];
    outcome.status = before[number].outcome.status;
    outcome.iterations += before[member.parent].outcome.iterations;
    if (outcome.value) {
      ranking_.emplace(TrialStatus::done, flipped(*outcome.value), number);
    } else if (outcome.error.empty() && is_last_generation_) {
      outcome.error = fmt::format("it reported no {}", settings_.metric);
    }
  }
}

void Study::set_member_statuses() {
  if (!settings_.has_population()) return;
  const bool is_finished = live_.empty() && !has_more();
  for (Trial& member : trials_) {
    TrialStatus status = live_.empty() ? TrialStatus::stopped : TrialStatus::running;
    if (is_finished && !member.outcome.error.empty()) status = TrialStatus::failed;
    if (is_finished && member.outcome.value) status = TrialStatus::done;
    set_status(member, status);
  }
}

std::optional<std::int64_t> Study::parent_run(std::int64_t run) const {
  if (!settings_.has_population() || settings_.generation_of(run) == 0) return std::nullopt;
  const std::int64_t generation = settings_.generation_of(run);
  return settings_.member_run(generation - 1,
                              generations_.at(generation).at(settings_.trial_of(run)).parent);
}

std::vector<Ancestor> Study::lineage(std::int64_t member) const {
  std::vector<Ancestor> ancestors(scored_generation_ + 1);
  for (std::int64_t generation = scored_generation_; generation >= 0; --generation) {
    const Member& own = generations_[generation].at(member);
    const SingleRun& run = single_runs_.at(settings_.member_run(generation, member));
    ancestors[generation] = {member, own.point, run.outcome.value()};
    member = own.parent;
  }
  return ancestors;
}

std::optional<StudyFailure> Study::failure_of_single_runs() const {
  if (settings_.has_population()) {
    const std::vector<TrialOutcome> last = generation_outcomes();
    const auto failed = std::ranges::count(last, TrialStatus::failed, &TrialOutcome::status);
    if (failed < settings_.pbt.population) return std::nullopt;
    return StudyFailure{fmt::format("every member failed in generation {}; member 0: {}",
                                    generations_.size() - 1, last.front().error)};
  }
  const std::vector<Candidate> all = candidates();
  if (all.empty() || winner()) return std::nullopt;
  return StudyFailure{fmt::format(
      "each of the best trials failed on a fresh seed, so none is confirmed; trial {}: {}",
      all.front().trial, all.front().error)};
}

}  // namespace rollq
