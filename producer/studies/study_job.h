// A study as the broker holds it: a job whose trials are its commands, or jobs named after it.
// Calls that take a Broker throw UnavailableError, and can be repeated.
#pragma once

#include "lib/broker/study_ids.h"
#include "lib/study/study.h"
#include "producer/submission/submission.h"

namespace rollq {

/// A job's kind, and the capability of a learner that can drive one.
constexpr const char* kStudyKind = "study";

struct StudySubmission {
  wire::JobT job;
  Packed files;
  /// The files of its trials' jobs are those of this one.
  Submission sample;
  /// For a learner to go on from.
  std::string journal;
};

/// Reads all that is to travel. Throws InputError. It is a learner's to drive unless
/// `job.study->attached` is then set.
StudySubmission prepare_study(const StudySettings& study);

/// Whether trials differ in the files that their jobs name, which only the submitter can read.
std::optional<std::string> parameter_of_files(const StudySettings& study);

void submit_study(Broker& broker, StudySubmission& submission);

/// Reads the sample job of a study of training jobs: a submission that lacks only a trial's id and
/// settings.
Submission read_sample(Broker& broker, const wire::JobT& study);

/// In its place, for a trial whose parameters name files. It still shares the study's data, unless
/// they are about that.
Submission own_submission(const JobSettings& trial, const StudySettings& settings,
                          const wire::JobT& study);

/// Whether the two would run each trial alike.
bool is_same_study(const wire::JobT& one, const wire::JobT& other);

/// Throws InputError.
StudySettings settings_of_study(const wire::JobT& job);

bool is_study(const wire::JobT& job);
bool is_attached(const wire::JobT& job);

/// A study waits for others and computes nothing, so it reserves nothing on its learner.
wire::RequirementsT study_requirements();

wire::StudyProgressT progress_of(const Study& study);

/// Makes this process the driver of an attached study, in a new epoch.
JobEntry claim_study(Broker& broker, const std::string& id);

/// Reads the journal of a study that a learner drives.
std::string read_journal(Broker& broker, const wire::JobT& job);

/// The ids of those that the broker has.
std::vector<std::string> trial_jobs_of(Broker& broker, const std::string& study);

/// Without waiting for them to end.
void stop_trials(Broker& broker, const std::string& study);

/// For a study that has no driver: stops its trials, and ends it as cancelled.
void abandon_study(Broker& broker, const std::string& id);

}  // namespace rollq
