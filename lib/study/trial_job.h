// The training job of each run: the study's job file, with trial.set and the parameters laid over
// it.
#pragma once

#include "lib/job/job_settings.h"
#include "lib/study/records.h"
#include "lib/study/study_settings.h"

namespace rollq {

/// Before the names of an evaluation's metrics, as in TensorBoard. Those of an update may have the
/// other, or none.
constexpr std::string_view kEvaluationMetrics = "evaluation/";
constexpr std::string_view kUpdateMetrics = "train/";

/// Whether a study's metric is one of its jobs' evaluations. An estimate's needs no prefix.
bool is_of_evaluations(std::string_view metric);

/// Reads no file. Throws InputError if these parameters make no job.
JobSettings job_for(const StudySettings& study, const Point& point, std::int64_t run);

/// A job file that runs from any folder.
std::string standalone_job(const JobSettings& job);

/// Lowers a stop to `latest`, or sets it.
void stop_by(std::optional<std::int64_t>& stop, std::int64_t latest);

/// The run's job as such a file. It stops where the trial was scored, if `outcome` says that max_t
/// ended it.
std::string job_file_for(const StudySettings& study, const Point& point, std::int64_t run,
                         const TrialOutcome& outcome = {});

/// A line for each choice in the space that makes no job at any of several points.
std::vector<std::string> hopeless_choices(const StudySettings& study);

/// The job of some point of the space, always the same one. Throws InputError if none of many makes
/// a job, as when a key is misspelt, or if no job could report the study's metric.
JobSettings sample_job(const StudySettings& study);

}  // namespace rollq
