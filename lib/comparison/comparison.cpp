#include "lib/comparison/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/comparison/bootstrap.h"
#include "lib/comparison/run_groups.h"
#include "lib/core/error.h"
#include "lib/core/statistics.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// The first is rliable's default. The second is for curves and pairs, of which there are many.
constexpr int kIntervalDraws = 50'000;
constexpr int kQuickDraws = 2000;
constexpr int kDeals = 20'000;
constexpr double kSignificance = 0.05;
constexpr std::size_t kEnoughSeeds = 5;
/// With more groups, each is compared only with the first.
constexpr std::size_t kMostPairedGroups = 6;
constexpr int kCurvePoints = 100;

void add_interval(Json& json, const std::optional<ScoreInterval>& interval) {
  json["low"] = interval ? Json(interval->low) : Json();
  json["high"] = interval ? Json(interval->high) : Json();
}

Json summary_of(const ScoreTable& scores) {
  Json json = {
      {"runs", 0}, {"mean", nullptr}, {"iqm", nullptr}, {"low", nullptr}, {"high", nullptr}};
  if (scores.empty()) return json;
  std::vector<double> means;
  std::size_t runs = 0;
  for (const std::vector<double>& own : scores) {
    means.push_back(mean_of(own));
    runs += own.size();
  }
  json["runs"] = runs;
  json["mean"] = mean_of(means);
  json["iqm"] = interquartile_mean(scores);
  add_interval(json, interquartile_interval(scores, kIntervalDraws));
  return json;
}

/// It starts once every run has a value. A run that has ended keeps its last, as its score does.
Json curve_of(const RunCell& cell, std::int64_t latest) {
  std::vector<const ScoredRun*> runs;
  std::int64_t first = 0;
  std::set<std::int64_t> reported;
  for (const ScoredRun* run : cell.runs) {
    if (!run->score) continue;
    runs.push_back(run);
    first = std::max(first, run->curve.begin()->first);
    for (const auto& [step, value] : run->curve) reported.insert(step);
  }
  const std::vector<std::int64_t> steps(reported.lower_bound(first), reported.upper_bound(latest));
  const std::size_t count = std::min<std::size_t>(steps.size(), kCurvePoints);
  Json curve = Json::array();
  for (std::size_t point = 0; point < count; ++point) {
    const std::int64_t step =
        steps[point * (steps.size() - 1) / std::max<std::size_t>(count - 1, 1)];
    ScoreTable values(1);
    for (const ScoredRun* run : runs) values[0].push_back(run->value_at(step).value());
    curve.push_back({{"steps", step}, {"iqm", interquartile_mean(values)}});
    add_interval(curve.back(), interquartile_interval(values, kQuickDraws));
  }
  return curve;
}

class Comparer {
 public:
  explicit Comparer(const ComparisonRequest& request)
      : has_curves_(request.has_curves),
        all_(read_runs(request.folders, request.metric)),
        groups_(group_runs(all_.runs)) {
    all_.steps = request.steps ? request.steps : steps_for_unfinished();
    score_runs(all_);
    if (std::ranges::none_of(all_.runs, [](const auto& run) { return run.score.has_value(); })) {
      throw InputError(fmt::format("no run can be scored; {}", printable(all_.notes.back())));
    }
    for (const RunGroup& group : groups_) {
      is_normalized_ |= group.cells.size() > 1;
      for (const RunCell& cell : group.cells) drop_repeats(cell);
    }
  }

  Json json() {
    Json json = {{"metric", all_.metric},
                 {"steps", all_.steps ? Json(*all_.steps) : Json()},
                 {"normalized", is_normalized_}};
    for (const RunGroup& group : groups_) json["groups"].push_back(group_json(group));
    Json& pairs = json["pairs"] = Json::array();
    const std::size_t bases = groups_.size() > kMostPairedGroups ? 1 : groups_.size();
    for (std::size_t base = 0; base < bases; ++base) {
      for (std::size_t other = base + 1; other < groups_.size(); ++other) {
        pairs.push_back(pair_json(groups_[other], groups_[base]));
      }
    }
    note_doubts();
    json["notes"] = all_.notes;
    return json;
  }

 private:
  /// If no run of some cell has ended, the steps that all runs with a value have reached.
  std::optional<std::int64_t> steps_for_unfinished() {
    const auto is_unfinished = [](const ScoredRun* run) { return run->status == "unfinished"; };
    const auto has_values = [](const ScoredRun* run) { return !run->curve.empty(); };
    std::optional<std::int64_t> steps;
    std::vector<std::string> unfinished;
    for (const RunGroup& group : groups_) {
      for (const RunCell& cell : group.cells) {
        if (std::ranges::all_of(cell.runs, is_unfinished) &&
            std::ranges::any_of(cell.runs, has_values) && !holds(unfinished, group.name)) {
          unfinished.push_back(group.name);
        }
      }
    }
    if (unfinished.empty()) return std::nullopt;
    for (const ScoredRun& run : all_.runs) {
      if (has_values(&run) && run.status != "failed") {
        steps = std::min(steps.value_or(run.steps), run.steps);
      }
    }
    all_.notes.push_back(fmt::format(
        "the runs of {} are unfinished, so all are scored at the {} steps that each has reached; "
        "--steps N chooses others",
        some_of(unfinished), with_commas(steps.value())));
    return steps;
  }

  /// A copy or a repeat of a run is no new sample, and would only narrow the interval.
  void drop_repeats(const RunCell& cell) {
    for (auto run = cell.runs.begin(); run != cell.runs.end(); ++run) {
      const ScoredRun* twin = nullptr;
      for (auto earlier = cell.runs.begin(); (*run)->score && earlier != run; ++earlier) {
        if (!(*earlier)->score || (*earlier)->seed != (*run)->seed) continue;
        if (twin == nullptr || (*earlier)->score == (*run)->score) twin = *earlier;
      }
      if (twin == nullptr) continue;
      const bool is_copy = twin->score == (*run)->score;
      all_.notes.push_back(fmt::format(
          "{} has the settings and the seed of {}, {}", (*run)->folder.string(),
          twin->folder.string(),
          is_copy ? "and is left out"
                  : "but another score. Both count in one group, so if their code differs, compare "
                    "each by itself"));
      if (is_copy) (*run)->score.reset();
    }
  }

  /// From 0 for the worst run in that environment to 1 for the best.
  std::vector<double> normalized(const RunCell& cell) const {
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (const ScoredRun& run : all_.runs) {
      if (!run.score || run.environment != cell.environment()) continue;
      low = std::min(low, *run.score);
      high = std::max(high, *run.score);
    }
    std::vector<double> scores = cell.scores();
    for (double& score : scores) score = low == high ? 0.5 : (score - low) / (high - low);
    return scores;
  }

  Json cell_json(const RunCell& cell, Json json) const {
    json["env"] = cell.environment();
    Json& scores = json["scores"] = Json::array();
    for (const ScoredRun* run : cell.runs) {
      if (!run->score) continue;
      scores.push_back({{"folder", run->folder.string()},
                        {"seed", run->seed},
                        {"steps", std::min(run->steps, all_.steps.value_or(INT64_MAX))},
                        {"score", *run->score}});
    }
    if (has_curves_) json["curve"] = curve_of(cell, all_.steps.value_or(INT64_MAX));
    return json;
  }

  Json group_json(const RunGroup& group) const {
    ScoreTable table;
    for (const RunCell& cell : group.cells) {
      if (!cell.scores().empty())
        table.push_back(is_normalized_ ? normalized(cell) : cell.scores());
    }
    const Json summary = summary_of(table);
    Json json = {{"name", group.name}};
    json.update(summary);
    json["settings"] = group.differences;
    Json& environments = json["environments"] = Json::array();
    for (const RunCell& cell : group.cells) {
      if (cell.scores().empty()) continue;
      environments.push_back(
          cell_json(cell, is_normalized_ ? summary_of({cell.scores()}) : summary));
    }
    return json;
  }

  static Json pair_json(const RunGroup& group, const RunGroup& base) {
    ScoreTable x;
    ScoreTable y;
    for (const RunCell& cell : group.cells) {
      const RunCell* other = base.cell_in(cell.environment());
      if (other == nullptr || other->scores().empty() || cell.scores().empty()) continue;
      x.push_back(cell.scores());
      y.push_back(other->scores());
    }
    Json json = {{"group", group.name},
                 {"against", base.name},
                 {"probability", nullptr},
                 {"low", nullptr},
                 {"high", nullptr},
                 {"p_value", nullptr},
                 {"verdict", "no runs in the same environment"}};
    if (x.empty()) return json;
    const double probability = probability_of_improvement(x, y);
    // Drawing could make a borderline number of runs look like enough.
    const double p_value = std::max(permutation_p_value(x, y, kDeals), least_p_value(x, y));
    json["probability"] = probability;
    add_interval(json, improvement_interval(x, y, kQuickDraws));
    json["p_value"] = p_value;
    json["verdict"] = probability > 0.5 ? "higher" : "lower";
    if (p_value > kSignificance) json["verdict"] = "no clear difference";
    if (least_p_value(x, y) > kSignificance) json["verdict"] = "too few seeds to tell";
    return json;
  }

  void note_doubts() {
    std::vector<std::string> few;
    std::vector<std::string> uneven;
    std::set<std::set<std::string>> suites;
    for (const RunGroup& group : groups_) {
      std::set<std::string> environments;
      for (const RunCell& cell : group.cells) {
        if (cell.scores().empty()) continue;
        environments.insert(cell.environment());
        if (cell.scores().size() < kEnoughSeeds && !holds(few, group.name))
          few.push_back(group.name);
        if (has_uneven_lengths(cell) && !holds(uneven, group.name)) uneven.push_back(group.name);
      }
      if (!environments.empty()) suites.insert(environments);
    }
    const auto note_if = [&](bool holds_true, std::string note) {
      if (holds_true) all_.notes.push_back(std::move(note));
    };
    note_if(!few.empty(),
            fmt::format("too few seeds in {}: an interval from fewer than {} runs is much too "
                        "narrow; train with `--seeds 1-10`, or raise a study's study.confirm.seeds",
                        some_of(few), kEnoughSeeds));
    note_if(!uneven.empty(),
            fmt::format("the runs of {} differ in length, and each is scored at its end; --steps N "
                        "scores all at the same step",
                        some_of(uneven)));
    note_if(suites.size() > 1,
            "the groups have runs in different environments, so their means do not compare; each "
            "probability is over those that its two groups share");
    note_if(is_normalized_,
            "a group's scores are scaled in each environment, from 0 for the worst run here to 1 "
            "for the best");
  }

  bool has_uneven_lengths(const RunCell& cell) const {
    constexpr double kNearlyAsLong = 0.9;
    std::set<std::int64_t> lengths;
    for (const ScoredRun* run : cell.runs) {
      if (run->score && run->status == "done") lengths.insert(run->steps);
    }
    return !all_.steps && !lengths.empty() && *lengths.begin() < kNearlyAsLong * *lengths.rbegin();
  }

  bool has_curves_;
  ScoredRuns all_;
  std::vector<RunGroup> groups_;
  bool is_normalized_ = false;
};

}  // namespace

Json compare_runs(const ComparisonRequest& request) { return Comparer(request).json(); }

}  // namespace rollq
