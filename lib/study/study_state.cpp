// The part of a Study that its journal holds.
#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/overloaded.h"
#include "lib/study/study.h"

namespace rollq {
namespace {

bool is_inside(const SearchSpace& space, const Point& point) {
  return std::ranges::equal(space, point, [](const Parameter& parameter, double value) {
    const bool is_whole = value == std::floor(value);
    return value >= parameter.low && value <= parameter.high &&
           (is_whole || !parameter.is_discrete());
  });
}

Observation::Outcome seen_as(TrialStatus status) {
  if (status == TrialStatus::done) return Observation::Outcome::finished;
  return status == TrialStatus::pruned ? Observation::Outcome::pruned
                                       : Observation::Outcome::failed;
}

}  // namespace

std::string_view name_of(TrialStatus status) {
  constexpr std::array<std::string_view, 5> kNames = {"running", "stopped", "done", "pruned",
                                                      "failed"};
  return kNames.at(static_cast<std::size_t>(status));
}

Study::Study(StudySettings settings)
    : settings_(std::move(settings)),
      search_(search_named(settings_.search)),
      pruner_(settings_.pruner, settings_.pruning()) {}

void Study::apply(const Record& record) {
  std::visit(Overloaded{
                 [&](const JobBegun& begun) {
                   job_ = begun;
                   awaits_fetch_ = begun.boot.empty();
                 },
                 [&](const JobFetched&) { awaits_fetch_ = false; },
                 [&](const TrialBegun& begun) { apply_begun(begun); },
                 [&](const RungPassed& passed) {
                   unfinished(passed.trial).passed_rung = passed.entry.rung;
                   pruner_.enter(passed.entry.rung, passed.entry.loss);
                   has_seen_metric_ = true;
                 },
                 [&](const TrialEnded& ended) { apply_ended(ended); },
                 [&](const TimePassed& passed) {
                   seconds_ = std::max(seconds_, passed.study_seconds);
                   set_member_statuses();
                 },
                 [&](const GenerationBegun& begun) { apply_generation(begun); },
                 [&](const RunBegun& begun) { apply_run_begun(begun.run); },
                 [&](const RunEnded& ended) { apply_run_ended(ended); },
             },
             record);
}

void Study::check_inside(const Point& point) const {
  if (!is_inside(settings_.space, point)) {
    throw FormatError("its point is not in the study's [space]");
  }
}

void Study::apply_begun(const TrialBegun& begun) {
  check_inside(begun.point);
  if (begun.trial == std::ssize(trials_)) {
    trials_.push_back({begun.point});
    history_.push_back({begun.point});
    ++counts_.at(static_cast<int>(TrialStatus::stopped));
    stopped_.insert(begun.trial);
  }
  unfinished(begun.trial).job = job_.job;
}

void Study::apply_ended(const TrialEnded& ended) {
  const TrialOutcome& outcome = ended.outcome;
  Trial& trial = unfinished(ended.trial);
  set_status(trial, outcome.status);
  trial.outcome = outcome;
  stopped_.erase(ended.trial);

  Observation& seen = history_[ended.trial];
  seen.outcome = seen_as(outcome.status);
  seen.time = static_cast<double>(outcome.time);
  if (outcome.value) {
    seen.loss = flipped(*outcome.value);
    ranking_.emplace(outcome.status, seen.loss, ended.trial);
  }
  if (ended.entry) pruner_.enter(ended.entry->rung, ended.entry->loss);
  has_seen_metric_ |= outcome.iterations > 0;
  seconds_ = std::max(seconds_, ended.study_seconds);
}

Trial& Study::unfinished(std::int64_t trial) {
  if (trial < 0 || trial >= std::ssize(trials_) || settings_.has_population()) {
    throw FormatError(fmt::format("trial {} is out of turn", trial));
  }
  const TrialStatus status = trials_[trial].outcome.status;
  if (status == TrialStatus::running || status == TrialStatus::stopped) return trials_[trial];
  throw FormatError(fmt::format("trial {} has already ended", trial));
}

void Study::set_status(Trial& trial, TrialStatus status) {
  --counts_.at(static_cast<int>(std::exchange(trial.outcome.status, status)));
  ++counts_.at(static_cast<int>(status));
}

std::vector<std::int64_t> Study::leaders(std::size_t most) const {
  std::vector<std::int64_t> numbers;
  for (const auto& [status, loss, trial] : ranking_) {
    if (numbers.size() == most) break;
    numbers.push_back(trial);
  }
  return numbers;
}

std::optional<std::int64_t> Study::best() const {
  if (const std::optional<Winner> confirmed = winner()) return confirmed->trial;
  if (ranking_.empty()) return std::nullopt;
  return std::get<2>(*ranking_.begin());
}

std::optional<double> Study::best_value() const {
  if (const std::optional<Winner> confirmed = winner()) return confirmed->value;
  const std::optional<std::int64_t> trial = best();
  return trial ? trials_[*trial].outcome.value : std::nullopt;
}

std::vector<BegunRun> Study::runs() const {
  std::vector<BegunRun> all;
  for (std::int64_t trial = 0; !settings_.has_population() && trial < std::ssize(trials_);
       ++trial) {
    for (int repeat = 0; repeat < settings_.seeds; ++repeat) {
      all.push_back(
          {settings_.run_of(trial, repeat), trials_[trial].job, trials_[trial].outcome.status});
    }
  }
  for (const auto& [run, single] : single_runs_) {
    all.push_back(
        {run, single.job, single.outcome ? single.outcome->status : TrialStatus::stopped});
  }
  return all;
}

const Point& Study::point_of(std::int64_t run) const {
  const std::int64_t trial = settings_.trial_of(run);
  if (!settings_.has_population()) return trials_.at(trial).point;
  return generations_.at(settings_.generation_of(run)).at(trial).point;
}

std::int64_t Study::first_run(std::int64_t trial) const {
  if (!settings_.has_population()) return settings_.run_of(trial, 0);
  return settings_.member_run(std::max<std::int64_t>(scored_generation_, 0), trial);
}

}  // namespace rollq
