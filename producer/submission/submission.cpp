#include "producer/submission/submission.h"

#include <fmt/ranges.h>

#include "lib/broker/blobs.h"
#include "lib/broker/placement.h"
#include "lib/core/log.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/hosted/env_source.h"
#include "lib/job/checkpoint.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/init_from.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/schedules.h"
#include "lib/jobfile/task_defaults.h"
#include "lib/model/policy.h"
#include "lib/run/replay_blobs.h"
#include "lib/run/replay_folder.h"
#include "producer/drivers/requirements.h"
#include "producer/submission/job_data.h"

namespace rollq {
namespace {

/// The files beside the job file, which may have been mended since; or else the run's own copy.
Bytes resumed_source(const JobSettings& settings, const Checkpoint& checkpoint,
                     const RunFolder& folder) {
  if (!checkpoint.sections.contains(kEnvSourceSection)) {
    return seal_source(settings.env, settings.evaluation.env);
  }
  const Bytes& saved = checkpoint.section(kEnvSourceSection);
  std::error_code unreadable;
  if (std::filesystem::equivalent(settings.env.folder, folder.path(), unreadable)) return saved;
  try {
    Bytes found = seal_source(settings.env, settings.evaluation.env);
    if (found.empty()) return saved;
    if (found != saved) say("the environment's files have changed, and the run takes the new ones");
    return found;
  } catch (const InputError& error) {
    say("{}; the run goes on with its own copy of the environment's files", error.what());
    return saved;
  }
}

/// The same for the Python of its models and updates. TorchScript stays as it was.
Columns resumed_scripts(const JobSettings& settings, const Checkpoint& checkpoint,
                        const RunFolder& folder) {
  Columns scripts = saved_scripts(checkpoint);
  for (const std::string& path : changed_scripts(scripts)) {
    say("{} has changed, and the run goes on with its own copy. To use the new one, start a new "
        "run with model.init_from",
        path);
  }
  std::error_code unreadable;
  if (std::filesystem::equivalent(settings.env.folder, folder.path(), unreadable)) return scripts;
  try {
    if (renew_python(scripts, settings)) {
      say("the job's Python files have changed, and the run takes the new ones");
    }
  } catch (const InputError& error) {
    say("{}; the run goes on with its own copy of the job's Python files", error.what());
  }
  return scripts;
}

Submission bare_submission(const JobSettings& settings, Bytes env_source) {
  Submission submission{.env_source = std::move(env_source)};
  if (!submission.env_source.empty()) {
    submission.job.env_source = boxed(blob_ref(submission.env_source));
  }
  submission.job.id = new_job_id();
  submission.job.kind = capability::kTrain;
  submission.job.settings = resolved_job(settings);
  submission.job.submitted = wall_time();
  return submission;
}

void add_scripts(Submission& submission, const Columns& scripts) {
  if (scripts.empty()) return;
  submission.scripts = encode_columns(scripts);
  submission.job.scripts = boxed(blob_ref(submission.scripts));
}

void add_replay(Submission& submission, const CheckpointFile& from, const RunFolder& folder) {
  ReplayFolder replay(folder.path());
  replay.require_all(from);
  for (const ReplaySegment& segment : segments_named_in(from.checkpoint)) {
    submission.replay.emplace_back(blob_ref(segment), replay.file_of(segment));
  }
}

/// Checks the starting weights of a policy that trains. The spaces of logs or of a hosted
/// environment are not known here, so the learner compares those.
void check_weights_fit(Checkpoint start, const JobSettings& settings, const PolicySettings& own) {
  Policy policy = decode_policy(start.section(policy_section(own.name)));
  const std::string model =
      fmt::format("{}: the model in {}", init_from_key(settings, own), own.model.init_from);
  if (own.model.observation_filter != FilterKind::none && policy.filter.mean.empty()) {
    throw InputError(fmt::format(
        "{} learnt without an observation filter, and one would change all that it sees; set "
        "model.observation_filter = \"none\"",
        model));
  }
  if (is_hosted(settings.env) || is_offline(settings)) return;
  const Seat seat = only_seat(env_spec(settings.env));
  fit_starting_policy(start, settings, own, seat);
  policy = decode_policy(start.section(policy_section(own.name)));
  const JobSettings job = job_of_policy(settings, own);
  ModelSpec wanted = job.algorithm->model(job, seat);
  // A user's model is dueling only if it gives a value too, and only the learner tries it.
  if (wanted.head() == Head::dueling && !wanted.script.name.empty() &&
      policy.model.has_action_values()) {
    wanted.head() = policy.model.head();
  }
  if (same_actor(policy.model, wanted)) return;
  throw InputError(
      fmt::format("{} has {}, and this job's has {}; {}", model, describe_actor(policy.model),
                  describe_actor(wanted),
                  policy.model.head() == wanted.head()
                      ? "make [model] and [env] match it"
                      : "use that run's algorithm, with its [model], [env] and any train.dueling"));
}

/// Checks the model of a frozen policy. What a job asks of its workers follows from its settings
/// alone.
void check_workers_can_act(const Checkpoint& start, const JobSettings& settings,
                           const PolicySettings& own) {
  const ModelSpec model =
      acting_model(decode_policy(start.section(policy_section(own.name))).model);
  const auto asked = worker_requirements(settings, capability::kRollout).capabilities;
  if ((!model.needs_torch() || holds(asked, capability::kTorch)) &&
      (!model.script.is_python() || acts_in_python(settings)) &&
      (model.script.empty() || holds(asked, capability::kExec))) {
    return;
  }
  throw InputError(
      fmt::format("{}: the model in {} needs more of a worker than this job asks for; copy that "
                  "run's [model] to [policies.{}.model]",
                  init_from_key(settings, own), own.model.init_from, own.name));
}

}  // namespace

Submission new_submission(const JobSettings& settings) {
  Submission submission = submission_without_data(settings);
  add_data(submission, settings);
  return submission;
}

Submission submission_without_data(const JobSettings& settings) {
  Submission submission =
      bare_submission(settings, seal_source(settings.env, settings.evaluation.env));
  add_scripts(submission, read_scripts(settings));
  const std::optional<Checkpoint> start = read_init_from(settings);
  if (!start) return submission;
  for (const PolicySettings& policy : policies_of(settings)) {
    if (!policy.has_model() || policy.model.init_from.empty()) continue;
    policy.train ? check_weights_fit(*start, settings, policy)
                 : check_workers_can_act(*start, settings, policy);
  }
  submission.checkpoint = encode_checkpoint(*start);
  submission.job.init_from = boxed(blob_ref(submission.checkpoint));
  return submission;
}

Submission resumed_submission(JobSettings settings, const RunFolder& folder) {
  if (!folder.has_checkpoint()) {
    if (!folder.job().empty()) {
      check_resumable(read_job_file(folder.path() / "job.toml", {}, settings.defaults), settings);
    }
    return new_submission(settings);
  }
  const CheckpointFile file = read_checkpoint(folder.path());
  const JobSettings before = parse_stored_job(file.checkpoint.settings, file.path.string());
  fit_to_run(settings, file.checkpoint);
  check_resumable(before, settings);
  for (const std::string& note : notes_on_stretching(before, settings)) say_line(note);
  Submission submission =
      bare_submission(settings, resumed_source(settings, file.checkpoint, folder));
  add_data(submission, settings, &file.checkpoint);
  submission.checkpoint = encode_checkpoint(file.checkpoint);
  add_scripts(submission, resumed_scripts(settings, file.checkpoint, folder));
  add_replay(submission, file, folder);
  submission.first_update = file.checkpoint.updates;
  submission.job.resume = boxed(blob_ref(submission.checkpoint));
  submission.job.best_return = folder.best_return();
  return submission;
}

Submission collection_submission(const JobSettings& settings, Collection collection,
                                 Bytes env_source) {
  Submission submission = bare_submission(settings, std::move(env_source));
  submission.job.kind = capability::kCollect;
  submission.checkpoint = encode_collection(std::move(collection));
  submission.job.init_from = boxed(blob_ref(submission.checkpoint));
  return submission;
}

void submit(Broker& broker, const Submission& submission) {
  const wire::JobT& job = submission.job;
  if (const wire::BlobRefT* blob = job.resume ? job.resume.get() : job.init_from.get()) {
    BlobStore::of_job(broker, job.id).put(*blob, submission.checkpoint);
  }
  send_data(broker, job.id, submission);
  if (job.scripts) BlobStore::of_job(broker, job.id).put(*job.scripts, submission.scripts);
  if (job.env_source) BlobStore::of_job(broker, job.id).put(*job.env_source, submission.env_source);
  BlobStore::of_job(broker, job.id).put_files(submission.replay);
  submit_job(broker, job);
}

}  // namespace rollq
