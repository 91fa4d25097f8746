#include "lib/study/trial_job.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/job/job_fields.h"
#include "lib/jobfile/estimate_keys.h"
#include "lib/jobfile/job_file.h"
#include "lib/study/algorithm_choices.h"
#include "lib/study/parameter_values.h"

namespace rollq {
namespace {

constexpr int kPointsSampled = 100;
constexpr std::size_t kMaxChoicesTried = 32;

/// A job takes a path from a --set argument as starting at the current folder. A resumed or
/// detached study has no such folder, so all of a study's paths start where the job's do.
void mark_as_written(SettingValue& value) {
  if (value.origin.starts_with("--set")) value.origin.insert(0, "in ");
  for (SettingValue& item : value.items) mark_as_written(item);
}

/// As a --set argument would give it, but from where it was written.
SettingValue layer_of(std::string_view key, SettingValue value) {
  mark_as_written(value);
  for (std::size_t point = 0; point != std::string_view::npos; key = key.substr(0, point)) {
    point = key.rfind('.');
    value.name = key.substr(point + 1);
    SettingValue table{.origin = value.origin, .partial = true};
    table.items.push_back(std::move(value));
    value = std::move(table);
  }
  return value;
}

/// The job file, then trial.set, then the parameters.
std::vector<SettingValue> layers_at(const StudySettings& study, const Point& point) {
  std::vector<SettingValue> layers;
  const auto add_shared = [&](SettingValue layer) {
    drop_foreign_keys(study, point, layers.emplace_back(std::move(layer)));
  };
  add_shared(parse_toml(study.trial.job_text, study.trial.job));
  for (const auto& [key, value] : study.trial.set) add_shared(layer_of(key, value));
  for (std::size_t index = 0; index < point.size(); ++index) {
    const Parameter& parameter = study.space[index];
    if (parameter.is_inner() || !is_active(study.space, point, index)) continue;
    const SettingValue value = value_in(study.space, point, index);
    const SettingValue* algorithm = algorithm_member(parameter, value);
    if (algorithm == nullptr) {
      add_shared(layer_of(parameter.name, value));
      continue;
    }
    for (const SettingValue& member : value.items) {
      layers.push_back(layer_of(&member == algorithm ? "algorithm" : plain_name(member), member));
    }
  }
  return layers;
}

/// How many parameters were read before the one that `error` is about.
std::size_t read_before(const std::string& error, const SearchSpace& space, const Point& point) {
  for (std::size_t index = 0; index < space.size(); ++index) {
    const std::string origin = value_of_parameter(space[index], point[index]).origin + ":";
    if (error.starts_with(origin) || error.starts_with("in " + origin)) return index;
  }
  return space.size();
}

/// Otherwise throws the error of the point that got furthest, which is the one that stops them all.
JobSettings first_valid_job(const StudySettings& study) {
  RandomStream random;
  std::map<std::size_t, std::string> errors;
  for (int attempt = 0; attempt < kPointsSampled; ++attempt) {
    const Point point = random_point(study.space, random);
    try {
      return job_for(study, point, 0);
    } catch (const InputError& error) {
      errors.try_emplace(read_before(error.what(), study.space, point), error.what());
    }
  }
  throw InputError(errors.rbegin()->second);
}

/// Empty if some point with that choice makes a job, or none fails because of the choice itself.
std::string fault_of_choice(const StudySettings& study, std::size_t index, std::size_t choice) {
  RandomStream random;
  std::string fault;
  for (int attempt = 0; attempt < kPointsSampled; ++attempt) {
    Point point = random_point(study.space, random);
    point[index] = static_cast<double>(choice);
    try {
      job_for(study, point, 0);
      return "";
    } catch (const InputError& error) {
      if (read_before(error.what(), study.space, point) == index) fault = error.what();
    }
  }
  return fault;
}

void check_estimate_metric(const StudySettings& study, const JobSettings& job) {
  std::string_view name = study.metric;
  if (name.starts_with(kEvaluationMetrics)) name.remove_prefix(kEvaluationMetrics.size());
  if (!name.starts_with(kEstimateMetrics)) return;
  // Callbacks may give a metric any name.
  if (job.evaluation.every > 0 && !job.env.callbacks.empty()) return;
  if (job.evaluation.every == 0 || !is_offline(job)) {
    throw InputError(fmt::format(
        "study.metric is {}, and {} makes no estimates; it needs data.test, and evaluation.every "
        "above 0",
        study.metric, study.trial.job));
  }
  const std::vector<std::string> names = estimate_metric_names();
  if (holds(names, std::string(name))) return;
  throw InputError(fmt::format("study.metric is {}, which no estimate has; {}", study.metric,
                               suggest(name, names)));
}

/// Otherwise a job trains on until it hears, and its last checkpoint is not the one that was
/// scored.
void stop_at_max_t(const StudySettings& study, JobSettings& job) {
  const PrunerSettings& pruning = study.pruning();
  if (!pruning.max_t) return;
  if (pruning.time == PrunerTime::step) return stop_by(job.stop.steps, *pruning.max_t);
  // Only rollq's own evaluations are sure to give the metric a value each time.
  const int every = job.evaluation.every;
  const bool is_own = job.evaluation.env.function.empty() && job.env.callbacks.empty();
  if (is_of_evaluations(study.metric) && is_own && every > 0 &&
      *pruning.max_t <= kMaxSteps / every) {
    stop_by(job.stop.updates, *pruning.max_t * every);
  }
}

}  // namespace

void stop_by(std::optional<std::int64_t>& stop, std::int64_t latest) {
  stop = std::min(stop.value_or(latest), latest);
}

std::vector<std::string> hopeless_choices(const StudySettings& study) {
  std::vector<std::string> lines;
  for (std::size_t index = 0; index < study.space.size(); ++index) {
    const std::size_t choices = std::min(study.space[index].choices.size(), kMaxChoicesTried);
    for (std::size_t choice = 0; choice < choices; ++choice) {
      const std::string fault = fault_of_choice(study, index, choice);
      if (!fault.empty()) lines.push_back(fault + ". Every trial that draws it will fail");
    }
  }
  return lines;
}

bool is_of_evaluations(std::string_view metric) {
  return metric.starts_with(kEvaluationMetrics) || metric.starts_with(kEstimateMetrics);
}

JobSettings job_for(const StudySettings& study, const Point& point, std::int64_t run) {
  JobSettings job =
      parse_job_at("", study.trial.job, layers_at(study, point), study.trial.defaults);
  if (!job.rollout.record.empty()) {
    throw InputError(
        "a study's trials cannot record their samples; remove rollout.record, and use `rollq "
        "collect` on a trial's folder");
  }
  stop_at_max_t(study, job);
  job.seed = (static_cast<std::uint64_t>(job.seed) + study.repeat_of(run)) & INT64_MAX;
  return job;
}

std::string job_file_for(const StudySettings& study, const Point& point, std::int64_t run,
                         const TrialOutcome& outcome) {
  JobSettings job = job_for(study, point, run);
  const std::optional<std::int64_t>& max_t = study.pruning().max_t;
  if (max_t && outcome.time >= *max_t && outcome.step > 0) stop_by(job.stop.steps, outcome.step);
  return standalone_job(job);
}

std::string standalone_job(const JobSettings& job) {
  constexpr std::string_view kTable = "\n[env]\n";
  std::string text = resolved_job(job);
  if (!is_hosted(job.env)) return text;
  return text.insert(text.find(kTable) + kTable.size(),
                     fmt::format("base = {}\n", toml_text(job.env.folder)));
}

JobSettings sample_job(const StudySettings& study) {
  JobSettings job = first_valid_job(study);
  check_estimate_metric(study, job);
  if (is_offline(job) && study.metric.ends_with("return_mean")) {
    throw InputError(fmt::format(
        R"(study.metric is {}, and {} learns from logs and plays no episode; write metric = )"
        R"("{}" under [study]{})",
        study.metric, study.trial.job,
        job.algorithm->needs().rewards ? "estimate.dr" : "evaluation/log_likelihood",
        job.data.test.empty() ? ", and give the job a data.test" : ""));
  }
  if (study.metric.starts_with(kEvaluationMetrics) && job.evaluation.every == 0) {
    throw InputError(fmt::format(
        "study.metric is {}, and {} never evaluates; give it {}evaluation.every above 0, or choose "
        "a metric of its updates{}",
        study.metric, study.trial.job, is_offline(job) ? "data.test and " : "",
        is_offline(job) ? "" : ", such as return_mean"));
  }
  return job;
}

}  // namespace rollq
