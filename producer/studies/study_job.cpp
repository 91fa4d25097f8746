#include "producer/studies/study_job.h"

#include "lib/broker/blobs.h"
#include "lib/broker/job_events.h"
#include "lib/broker/storage.h"
#include "lib/command/dispatcher.h"
#include "lib/command/sealing.h"
#include "lib/command/shipping.h"
#include "lib/core/hash.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/study/parameter_values.h"
#include "lib/study/study_file.h"
#include "lib/study/trial_command.h"
#include "lib/study/trial_job.h"
#include "producer/submission/job_data.h"

namespace rollq {
namespace {

/// The blobs that a new training job may name, and where its Submission has their content.
struct JobBlob {
  std::unique_ptr<wire::BlobRefT> wire::JobT::* ref;
  Bytes Submission::* content;
};

constexpr std::array kJobBlobs = {JobBlob{&wire::JobT::init_from, &Submission::checkpoint},
                                  JobBlob{&wire::JobT::scripts, &Submission::scripts},
                                  JobBlob{&wire::JobT::env_source, &Submission::env_source}};

Bytes blob_of_study(Broker& broker, const std::string& study, const wire::BlobRefT& ref) {
  try {
    return BlobStore::of_job(broker, study).get(ref);
  } catch (const MissingBlob& error) {
    throw Error(fmt::format("part of {} is gone: {}", study, error.what()));
  }
}

bool varies_data(const Parameter& parameter) {
  return parameter.name.starts_with("data.") || parameter.name == "train.prefill";
}

/// Whether the key `name` with this value, or a key inside it, names files that travel.
bool has_key_of_files(const std::string& name, const SettingValue& value) {
  constexpr std::array<std::string_view, 12> kKeysOfFiles = {
      "init_from", "file",         "files",     "loss",       "callbacks", "function",
      "library",   "requirements", "gymnasium", "pettingzoo", "rllib",     "command"};
  if (name.find("params.") != std::string::npos) return false;
  if (holds(kKeysOfFiles, last_token(name)) || value.text.find(".py:") != std::string::npos) {
    return true;
  }
  for (std::size_t item = 0; item < value.items.size(); ++item) {
    if (has_key_of_files(name + "." + name_of_item(value, item), value.items[item])) return true;
  }
  return false;
}

}  // namespace

StudySubmission prepare_study(const StudySettings& study) {
  StudySubmission submission;
  wire::JobT& job = submission.job;
  job.id = new_study_id();
  job.kind = kStudyKind;
  job.settings = resolved_study(study);
  job.submitted = wall_time();
  job.study = boxed(wire::StudyInputsT());
  if (!study.trains()) {
    job.study->secret = new_secret();
    submission.files = files_for(study);
    const wire::FileBundleT& bundle = submission.files.bundle;
    if (!bundle.paths.empty()) job.study->bundle = boxed(blob_ref(encode(bundle)));
    return submission;
  }
  job.study->job_file = study.trial.job_text;
  submission.sample = new_submission(sample_job(study));
  wire::JobT& sample = submission.sample.job;
  sample.id.clear();
  sample.settings.clear();
  sample.submitted = 0;
  job.study->sample_job = encode(sample);
  return submission;
}

std::optional<std::string> parameter_of_files(const StudySettings& study) {
  if (!study.trains()) return std::nullopt;
  for (const Parameter& parameter : study.space) {
    const auto names_files = [&](const SettingValue& choice) {
      return has_key_of_files(parameter.name, choice);
    };
    if (varies_data(parameter) || std::ranges::any_of(parameter.choices, names_files)) {
      return parameter.name;
    }
  }
  return std::nullopt;
}

void submit_study(Broker& broker, StudySubmission& submission) {
  wire::JobT& job = submission.job;
  ship_bundle(broker, job.id, submission.files);
  for (const auto& [ref, content] : kJobBlobs) {
    const Submission& sample = submission.sample;
    if (sample.job.*ref) BlobStore::of_job(broker, job.id).put(*(sample.job.*ref), sample.*content);
  }
  send_data(broker, job.id, submission.sample);
  if (!submission.journal.empty()) {
    job.study->journal = boxed(blob_ref(bytes_of(submission.journal)));
    BlobStore::of_job(broker, job.id).put(*job.study->journal, bytes_of(submission.journal));
  }
  submit_job(broker, job);
}

Submission read_sample(Broker& broker, const wire::JobT& study) {
  Submission sample{decode<wire::JobT>(study.study->sample_job)};
  for (const auto& [ref, content] : kJobBlobs) {
    if (sample.job.*ref) sample.*content = blob_of_study(broker, study.id, *(sample.job.*ref));
  }
  if (sample.job.data) sample.job.data_owner = study.id;
  return sample;
}

Submission own_submission(const JobSettings& trial, const StudySettings& settings,
                          const wire::JobT& study) {
  const bool reads_logs = is_offline(trial) || !trial.data.prefill.empty();
  if (!reads_logs || std::ranges::any_of(settings.space, varies_data)) {
    return new_submission(trial);
  }
  Submission own = submission_without_data(trial);
  auto sample = decode<wire::JobT>(study.study->sample_job);
  own.job.data = std::move(sample.data);
  own.job.data_fingerprint = sample.data_fingerprint;
  own.job.data_owner = study.id;
  return own;
}

bool is_same_study(const wire::JobT& one, const wire::JobT& other) {
  if (!one.study || !other.study) return false;
  const auto identity = [](const wire::JobT& job) {
    const wire::StudyInputsT& inputs = *job.study;
    // These are the driver's alone, and change no trial.
    StudySettings study = settings_of_study(job);
    study.name.clear();
    study.trials = 1;
    study.concurrency = 0;
    study.time.reset();
    study.confirm = {};
    return std::tuple(resolved_study(study), inputs.job_file, inputs.sample_job,
                      inputs.bundle ? inputs.bundle->hash : "");
  };
  return identity(one) == identity(other);
}

StudySettings settings_of_study(const wire::JobT& job) {
  if (!job.study) throw FormatError("damaged job: a study needs its inputs");
  StudySettings study = parse_study(job.settings, job.id);
  study.trial.job_text = job.study->job_file;
  return study;
}

bool is_study(const wire::JobT& job) { return job.kind == kStudyKind && job.study; }

bool is_attached(const wire::JobT& job) { return is_study(job) && !job.study->attached.empty(); }

wire::RequirementsT study_requirements() {
  wire::RequirementsT requirements;
  requirements.capabilities = {kStudyKind};
  return requirements;
}

wire::StudyProgressT progress_of(const Study& study) {
  wire::StudyProgressT progress;
  progress.metric = study.settings().metric;
  progress.trials = study.settings().trials;
  progress.running = study.count(TrialStatus::running);
  progress.done = study.count(TrialStatus::done);
  progress.pruned = study.count(TrialStatus::pruned);
  progress.failed = study.count(TrialStatus::failed);
  progress.written = wall_time();
  if (const std::optional<std::int64_t> best = study.best()) {
    const Trial& trial = study.trials()[*best];
    progress.best_trial = *best;
    progress.best_value = study.best_value();
    progress.best_params = params_of(study.settings().space, trial.point).dump();
  }
  return progress;
}

JobEntry claim_study(Broker& broker, const std::string& id) {
  while (true) {
    std::optional<JobEntry> entry = read_job(broker, id);
    if (!entry) throw Error(fmt::format("the broker no longer has {}; try again", id));
    wire::JobStatusT& status = entry->status;
    status.state = wire::JobState::running;
    ++status.epoch;
    status.learner = random_hex(8);
    status.learner_name = host_name();
    status.lease_seconds = seconds(broker.timing().lease);
    if (const auto revision = write_status(broker, status, entry->revision)) {
      entry->revision = *revision;
      return std::move(*entry);
    }
  }
}

std::string read_journal(Broker& broker, const wire::JobT& job) {
  if (!job.study || !job.study->journal) throw FormatError("damaged job: it has no journal");
  std::string journal(text_of(blob_of_study(broker, job.id, *job.study->journal)));
  EventReader reader(broker, job.id);
  while (const auto events = reader.next()) journal += events->journal;
  return journal;
}

std::vector<std::string> trial_jobs_of(Broker& broker, const std::string& study) {
  std::vector<std::string> ids;
  JobIndex index(broker);
  for (const auto& [id, entry] : index.refresh()) {
    if (entry.submitted && id.starts_with(trial_id_prefix(study))) ids.push_back(id);
  }
  return ids;
}

void stop_trials(Broker& broker, const std::string& study) {
  stop_commands(broker, study);
  for (const std::string& id : trial_jobs_of(broker, study)) mark_job(broker, id, JobMark::cancel);
}

void abandon_study(Broker& broker, const std::string& id) {
  std::optional<JobEntry> entry;
  while ((entry = read_job(broker, id)) && !has_ended(entry->status)) {
    stop_trials(broker, id);
    wire::JobStatusT& status = entry->status;
    status.state = wire::JobState::cancelled;
    // A driver that wakes up finds that it has lost the study.
    ++status.epoch;
    status.waiting.clear();
    status.blocked = false;
    if (status.study) status.study->running = 0;
    bool is_written = false;
    draw_on_reserve(
        broker, [&] { is_written = write_status(broker, status, entry->revision).has_value(); });
    if (is_written) break;
  }
  if (!entry || !is_attached(entry->job)) return;
  // Nobody will come for them, so they are left to be cleaned up.
  for (const std::string& trial : trial_jobs_of(broker, id)) {
    mark_job(broker, trial, JobMark::fetched);
  }
  mark_job(broker, id, JobMark::fetched);
}

}  // namespace rollq
