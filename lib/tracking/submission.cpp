#include "lib/tracking/submission.h"

#include <fmt/ranges.h>

#include "lib/broker/blobs.h"
#include "lib/broker/placement.h"
#include "lib/core/wire.h"
#include "lib/job/checkpoint.h"
#include "lib/job/job_file.h"
#include "lib/model/policy.h"
#include "lib/rollout/seat_model.h"

namespace rollq {
namespace {

Submission bare_submission(const JobSettings& settings) {
  Submission submission;
  submission.job.id = new_job_id();
  submission.job.kind = capability::kTrain;
  submission.job.settings = resolved_job(settings);
  submission.job.submitted = wall_time();
  return submission;
}

std::string describe_network(const ModelSpec& model) {
  constexpr std::array kActivations = {"tanh", "relu", "elu"};
  return fmt::format("{} inputs, hidden = [{}] with {}, and {} {}", model.inputs,
                     fmt::join(model.hidden, ", "),
                     kActivations.at(static_cast<std::size_t>(model.activation)), model.outputs,
                     model.head == Head::categorical ? "choices" : "continuous actions");
}

void check_weights_fit(const CheckpointFile& file, const JobSettings& settings) {
  const Policy policy = decode_policy(file.checkpoint.section(policy_section(kDefaultPolicy)));
  if (settings.model.observation_filter != FilterKind::none && policy.filter.mean.empty()) {
    throw InputError(fmt::format(
        "model.init_from: the model in {} learnt without an observation filter, and one would "
        "change all that it sees; set model.observation_filter = \"none\"",
        file.path.string()));
  }
  const ModelSpec& theirs = policy.model;
  const ModelSpec ours = model_for(only_seat(env_spec(settings.env)), settings.model.hidden,
                                   settings.model.activation, false);
  if (theirs == ours) return;
  throw InputError(fmt::format(
      "model.init_from: the model in {} has {}, and this job's has {}; make [model] and [env] "
      "match it",
      file.path.string(), describe_network(theirs), describe_network(ours)));
}

}  // namespace

Submission new_submission(const JobSettings& settings) {
  Submission submission = bare_submission(settings);
  if (settings.model.init_from.empty()) return submission;
  CheckpointFile file;
  try {
    file = read_checkpoint(settings.model.init_from);
  } catch (const InputError& error) {
    throw InputError(fmt::format("model.init_from: {}", error.what()));
  }
  check_weights_fit(file, settings);
  submission.checkpoint = encode_checkpoint(file.checkpoint);
  submission.job.init_from = boxed(blob_ref(submission.checkpoint));
  return submission;
}

Submission resumed_submission(const JobSettings& settings, const RunFolder& folder) {
  if (!folder.has_checkpoint()) {
    if (!folder.job().empty()) check_resumable(read_job_file(folder.path() / "job.toml"), settings);
    return new_submission(settings);
  }
  const CheckpointFile file = read_checkpoint(folder.path());
  check_resumable(parse_job(file.checkpoint.settings, file.path.string()), settings);
  Submission submission = bare_submission(settings);
  submission.checkpoint = encode_checkpoint(file.checkpoint);
  submission.first_update = file.checkpoint.updates;
  submission.job.resume = boxed(blob_ref(submission.checkpoint));
  submission.job.best_return = folder.best_return();
  return submission;
}

void submit(Broker& broker, const Submission& submission) {
  const wire::JobT& job = submission.job;
  if (const wire::BlobRefT* blob = job.resume ? job.resume.get() : job.init_from.get()) {
    Shelf::of_job(broker, job.id).put(*blob, submission.checkpoint);
  }
  submit_job(broker, job);
}

}  // namespace rollq
