#include "lib/comparison/scored_runs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/folders.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/job_keys.h"
#include "lib/run/metric_file.h"
#include "lib/run/run_folder.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestRun = 6;
constexpr std::string_view kOfEvaluations = "evaluation/";
constexpr std::string_view kOfUpdates = "train/";

/// Keys, or the starts of keys, that do not tell one group from another.
constexpr std::array kIncidentalKeys{
    "name",           "seed",          "priority",          "checkpoint.",
    "rollout.cpus",   "rollout.gpus",  "rollout.max_tasks", "rollout.resource_class",
    "rollout.record", "train.cpus",    "train.gpus",        "train.graphs",
    "env.base",       "env.python",    "env.timeout",       "env.start_timeout",
    "env.id",         "env.gymnasium", "env.pettingzoo",    "env.rllib",
    "env.library"};

/// In the order of their names, with seed-2 before seed-10.
void find_runs(const fs::path& folder, int depth, std::vector<fs::path>& found) {
  if (RunFolder::holds_run(folder)) return found.push_back(folder);
  if (depth == kDeepestRun) return;
  std::vector<fs::path> entries = entries_of(folder);
  std::ranges::sort(entries, [](const fs::path& one, const fs::path& other) {
    return strverscmp(one.c_str(), other.c_str()) < 0;
  });
  for (const fs::path& entry : entries) find_runs(entry, depth + 1, found);
}

std::string status_in(const fs::path& folder) {
  const auto record = nlohmann::json::parse(text_of(read_file(folder / "run.json")), nullptr,
                                            /*allow_exceptions=*/false);
  if (!record.is_object()) {
    throw FormatError(
        fmt::format("{} is damaged or was not written by rollq", (folder / "run.json").string()));
  }
  const nlohmann::json::json_pointer status("/result/status");
  const bool has_ended =
      record.contains(status) && (record[status] == "done" || record[status] == "failed");
  return has_ended ? record[status].get<std::string>() : "unfinished";
}

ScoredRun run_in(const fs::path& folder, std::size_t argument) {
  const fs::path file = folder / "job.toml";
  JobSettings job = parse_stored_job(read_settings_file(file), file.string());
  ScoredRun run{folder, argument, job.seed, job.env.id.empty() ? job.data.train : job.env.id};
  run.status = status_in(folder);
  const SettingKeys keys = job_keys(job);
  for (const SettingKey& key : keys.all()) {
    const auto starts_it = [&](const char* start) { return key.name.starts_with(start); };
    const bool is_environment = key.name == "data.train" && job.env.id.empty();
    if (!key.barred.empty() || is_environment || std::ranges::any_of(kIncidentalKeys, starts_it)) {
      continue;
    }
    if (std::string value = key.field.write(); !value.empty()) {
      run.settings[key.name] = std::move(value);
    }
  }
  return run;
}

/// Visits each metric under the name that a study would have for it.
template <class Visit>
void for_each_value(const fs::path& folder, bool of_evaluations, const Visit& visit) {
  MetricFile(folder / (of_evaluations ? "evaluations.jsonl" : "metrics.jsonl"))
      .for_each_row([&](const MetricRow& row) {
        for (const auto& [name, value] : row.values) {
          const bool has_prefix = of_evaluations && !name.starts_with(kEstimateMetrics);
          visit(has_prefix ? std::string(kOfEvaluations) + name : name, row.steps, value);
        }
      });
}

std::set<std::string> metrics_in(const fs::path& folder, bool of_evaluations) {
  std::set<std::string> names;
  for_each_value(folder, of_evaluations,
                 [&](const std::string& name, std::int64_t, double) { names.insert(name); });
  return names;
}

/// A run that failed or was stopped before its first evaluation has no say.
std::string usual_metric(ScoredRuns& all) {
  for (const char* name :
       {"evaluation/return_mean", "estimate.dr", "estimate.dm", "evaluation/log_likelihood"}) {
    std::vector<std::string> lacking;
    bool any_has_it = false;
    for (const ScoredRun& run : all.runs) {
      const bool has_it = metrics_in(run.folder, true).contains(name);
      const auto every = run.settings.find("evaluation.every");
      const bool evaluates = every != run.settings.end() && every->second != "0";
      any_has_it |= has_it;
      if (!has_it && (run.status == "done" || !evaluates)) lacking.push_back(run.folder.string());
    }
    if (any_has_it && lacking.empty()) return name;
    if (!any_has_it) continue;
    all.notes.push_back(
        fmt::format("{} scores no run, since these lack it: {}", name, some_of(lacking)));
  }
  return "return_mean";
}

void read_curve(ScoredRun& run, std::string_view metric) {
  if (metric.starts_with(kOfUpdates)) metric.remove_prefix(kOfUpdates.size());
  for (const bool of_evaluations : {false, true}) {
    for_each_value(run.folder, of_evaluations,
                   [&](const std::string& name, std::int64_t steps, double value) {
                     run.steps = std::max(run.steps, steps);
                     if (name == metric && std::isfinite(value)) run.curve[steps] = value;
                   });
  }
}

[[noreturn]] void refuse_metric(const ScoredRuns& all) {
  std::set<std::string> seen;
  for (const ScoredRun& run : all.runs) {
    seen.merge(metrics_in(run.folder, false));
    seen.merge(metrics_in(run.folder, true));
  }
  if (seen.empty()) throw InputError("none of these runs has made an update yet");
  const std::vector<std::string> names(seen.begin(), seen.end());
  throw InputError(fmt::format("no run has a value of {}; name another with --metric: {}",
                               printable(all.metric), printable(suggest(all.metric, names))));
}

void note_runs(ScoredRuns& all, const std::vector<std::string>& folders, const std::string& what) {
  if (!folders.empty()) all.notes.push_back(fmt::format("{}: {}", what, some_of(folders)));
}

}  // namespace

std::optional<double> ScoredRun::value_at(std::int64_t step) const {
  const auto after = curve.upper_bound(step);
  return after == curve.begin() ? std::nullopt : std::optional(std::prev(after)->second);
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t kNamed = 5;
  if (names.size() <= kNamed) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(kNamed), ", "),
                     names.size() - kNamed);
}

ScoredRuns read_runs(std::span<const std::string> folders, const std::string& metric) {
  ScoredRuns all;
  std::set<fs::path> seen;
  std::vector<std::string> repeated;
  std::vector<std::string> unstarted;
  for (std::size_t argument = 0; argument < folders.size(); ++argument) {
    const fs::path given = fs::path(folders[argument] + "/").parent_path();
    std::vector<fs::path> found;
    find_runs(given, 0, found);
    if (found.empty()) {
      throw InputError(
          fmt::format("{} {}; name the --out folder of `rollq train`, or a folder that holds some",
                      folders[argument], fs::exists(given) ? "holds no run" : "does not exist"));
    }
    for (const fs::path& folder : found) {
      if (!seen.insert(fs::canonical(folder)).second) {
        repeated.push_back(folder.string());
      } else if (!fs::exists(folder / "job.toml")) {
        unstarted.push_back(folder.string());
      } else {
        all.runs.push_back(run_in(folder, argument));
      }
    }
  }
  note_runs(all, repeated, "named more than once, and counted once");
  note_runs(all, unstarted, "left out, since they have no job.toml");
  all.metric = metric.empty() ? usual_metric(all) : metric;
  for (ScoredRun& run : all.runs) read_curve(run, all.metric);
  if (std::ranges::all_of(all.runs, [](const ScoredRun& run) { return run.curve.empty(); })) {
    refuse_metric(all);
  }
  return all;
}

void score_runs(ScoredRuns& all) {
  std::vector<std::string> blank;
  std::vector<std::string> short_ones;
  std::vector<std::string> failed;
  for (ScoredRun& run : all.runs) {
    const std::string name = run.folder.string();
    const bool is_short = all.steps ? run.steps < *all.steps : run.status != "done";
    run.score = run.value_at(all.steps.value_or(INT64_MAX));
    if (!run.score) {
      blank.push_back(run.status == "done" ? name : fmt::format("{} ({})", name, run.status));
    } else if (is_short && run.status == "failed") {
      // To leave out the seeds that diverge would flatter their settings.
      failed.push_back(name);
    } else if (is_short) {
      short_ones.push_back(fmt::format("{} ({} steps)", name, with_commas(run.steps)));
      run.score.reset();
    }
  }
  note_runs(all, blank, fmt::format("left out, with no value of {}", all.metric));
  note_runs(all, failed, "failed, and count with their last values");
  note_runs(all, short_ones,
            all.steps ? fmt::format("left out, short of {} steps", with_commas(*all.steps))
                      : "left out as unfinished; resume them, or score all earlier with --steps N");
}

}  // namespace rollq
