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
             },
             record);
}

void Study::apply_begun(const TrialBegun& begun) {
  if (!is_inside(settings_.space, begun.point)) {
    throw FormatError("its point is not in the study's [space]");
  }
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
  if (trial < 0 || trial >= std::ssize(trials_)) {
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
  if (ranking_.empty()) return std::nullopt;
  return std::get<2>(*ranking_.begin());
}

}  // namespace rollq
