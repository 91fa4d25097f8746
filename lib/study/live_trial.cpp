#include "lib/study/live_trial.h"

#include <algorithm>

namespace rollq {
namespace {

double as_loss(double number) { return std::isfinite(number) ? number : HUGE_VAL; }

}  // namespace

void LiveRun::add(double loss, std::int64_t time, std::int64_t step, Score score) {
  loss = as_loss(loss);
  sum += loss;
  ++latest.reports;
  latest.time = time;
  latest.step = step;
  Standing& standing = latest.standing;
  standing.best = std::min(standing.best, loss);
  standing.mean = as_loss(sum / static_cast<double>(latest.reports));
  standing.score = loss;
  if (score == Score::best) standing.score = standing.best;
  if (score == Score::mean) standing.score = standing.mean;
}

std::vector<RunMark> LiveTrial::take_rung(std::int64_t passed) {
  std::int64_t rung = passed;
  for (LiveRun& run : runs) {
    while (!run.marks.empty() && run.marks.front().rung <= passed) run.marks.pop_front();
    if (!run.marks.empty()) rung = std::max(rung, run.marks.front().rung);
  }
  const auto is_behind = [&](const LiveRun& run) {
    return !run.is_over() && run.latest.rung < rung;
  };
  if (rung == passed || std::ranges::any_of(runs, is_behind)) return {};
  std::vector<RunMark> marks;
  for (const LiveRun& run : runs) {
    const auto mark = std::ranges::lower_bound(run.marks, rung, {}, &RunMark::rung);
    marks.push_back(mark == run.marks.end() ? run.latest : *mark);
    marks.back().rung = rung;
  }
  return marks;
}

std::vector<RunMark> LiveTrial::latest() const {
  std::vector<RunMark> marks(runs.size());
  std::ranges::transform(runs, marks.begin(), &LiveRun::latest);
  return marks;
}

RunMark joined(const std::vector<RunMark>& marks) {
  RunMark all = marks.front();
  for (const auto part : {&Standing::score, &Standing::best, &Standing::mean}) {
    double sum = 0;
    for (const RunMark& mark : marks) sum += mark.standing.*part;
    all.standing.*part = as_loss(sum / static_cast<double>(marks.size()));
  }
  for (const RunMark& mark : marks) {
    all.reports = std::min(all.reports, mark.reports);
    all.time = std::min(all.time, mark.time);
  }
  return all;
}

}  // namespace rollq
