#include "lib/study/member_job.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/job/job_fields.h"
#include "lib/jobfile/schedules.h"
#include "lib/study/parameter_values.h"
#include "lib/study/trial_job.h"

namespace rollq {
namespace {

/// Such a default would be fitted to the end of the first generation, and not to the job's stop.
void refuse_open_schedules(const StudySettings& study, const JobSettings& job) {
  for (const TaskDefaults& defaults : job.algorithm.info().task_defaults) {
    for (const std::string& setting : defaults.settings) {
      const std::string key = setting.substr(0, setting.find(' '));
      if (setting.find("stretch") == std::string::npos || !holds(job.open_keys, key)) continue;
      throw InputError(fmt::format(
          "{0}: the default of {1} may be a schedule that only this environment's spaces decide, "
          "and [pbt] must know it at the start; state {1} there, or put it in [space]",
          study.trial.job, key));
    }
  }
}

/// Steps from one value to the next, since two points at the same step make a jump.
Schedule schedule_along(const SearchSpace& space, std::size_t index,
                        std::span<const Ancestor> lineage) {
  const auto value_in_generation = [&](std::size_t generation) {
    return value_of_parameter(space[index], lineage[generation].point[index]).real;
  };
  Schedule schedule = Schedule::constant(value_in_generation(0));
  for (std::size_t generation = 1; generation < lineage.size(); ++generation) {
    const double before = value_in_generation(generation - 1);
    if (value_in_generation(generation) == before) continue;
    const std::int64_t step = lineage[generation - 1].outcome.step;
    schedule.points.push_back({step, before});
    schedule.points.push_back({step, value_in_generation(generation)});
  }
  return schedule;
}

}  // namespace

void check_member_job(const StudySettings& study, const JobSettings& job) {
  if (!job.stop.updates && !job.stop.steps) {
    throw InputError(fmt::format(
        "{}: [pbt] trains each member to the job's stop; give it stop.steps or stop.updates",
        study.trial.job));
  }
  const std::int64_t batch = std::int64_t{job.rollout.envs} * job.rollout.steps;
  const std::int64_t updates = std::min(job.stop.updates.value_or(kMaxSteps),
                                        (job.stop.steps.value_or(kMaxSteps) + batch - 1) / batch);
  if (updates <= study.pbt.every) {
    throw InputError(fmt::format(
        "{} stops after {}, and pbt.every is {}, so no member would be replaced; lower pbt.every, "
        "or give the job a later stop",
        study.trial.job, counted(updates, "update"), study.pbt.every));
  }
  if (updates > end_of_generation(study, kMaxGenerations - 1)) {
    throw InputError(fmt::format(
        "{} stops after {}, and a study has at most {} generations; raise pbt.every to {} or more",
        study.trial.job, counted(updates, "update"), kMaxGenerations,
        (updates + kMaxGenerations - 1) / kMaxGenerations));
  }
  refuse_open_schedules(study, job);
}

std::vector<std::string> unchanging_parameters(const SearchSpace& space) {
  std::vector<std::string> lines;
  for (const Parameter& parameter : space) {
    if (can_change(parameter)) continue;
    lines.push_back(fmt::format(
        "{}: [pbt] changes only numbers that a job can schedule, such as train.lr; a copy keeps "
        "its parent's {}",
        parameter.origin, parameter.name));
  }
  return lines;
}

std::int64_t end_of_generation(const StudySettings& study, std::int64_t generation) {
  return (generation + 1) * study.pbt.every;
}

std::string schedule_file_for(const StudySettings& study, std::span<const Ancestor> lineage) {
  const Point& last = lineage.back().point;
  JobSettings job = job_for(study, last, 0);
  for (const auto& [key, schedule] : schedules_of(job)) {
    const std::optional<std::size_t> index = active_named(study.space, last, std::string(key));
    if (index && can_change(study.space[*index])) {
      *schedule = schedule_along(study.space, *index, lineage);
    }
  }
  stop_by(job.stop.updates, end_of_generation(study, std::ssize(lineage) - 1));
  return standalone_job(job);
}

}  // namespace rollq
