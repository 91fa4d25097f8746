#include "producer/cli/train_job.h"

#include "lib/core/log.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/task_defaults.h"
#include "producer/cli/job_view.h"

namespace rollq {

std::string folder_word(const std::filesystem::path& path) {
  const bool looks_like_flag = path.string().starts_with('-');
  return shell_quoted((looks_like_flag ? "." / path : path).string());
}

TrainJob::TrainJob(const Options& options, const std::optional<Profile>& profile,
                   JobSettings settings, const std::filesystem::path& resumed)
    : options_(options),
      profile_(profile),
      settings_(std::move(settings)),
      is_resumed_(!resumed.empty()) {
  if (is_resumed_) folder_ = RunFolder::open(resumed);
  if (folder_ && !profile_) require_own_broker();
  submission_ = folder_ ? resumed_submission(settings_, *folder_) : new_submission(settings_);
}

TrainJob::~TrainJob() {
  mirror_.reset();
  if (samples_ && !is_left_running_) samples_->discard();
  if (folder_ && !is_left_running_) std::move(*folder_).discard();
}

void TrainJob::make_folder(const std::filesystem::path& path) {
  if (!folder_) folder_ = RunFolder::create(path);
}

void TrainJob::begin(Client& client) {
  if (!rejoin(client)) start(client);
  is_left_running_ = profile_.has_value();
}

/// The folder's job may have results on the broker that it was sent to, which only it leads to.
void TrainJob::require_own_broker() const {
  const std::string& broker = folder_->broker();
  if (broker.empty() || folder_->is_finished() || options_.local) return;
  if (profile_ && profile_->server == broker) return;
  throw InputError(fmt::format(
      "the run in {0} was left to the broker at {1} as {2}, and has not been fetched; name that "
      "broker with --profile or --server. If it is gone, add --local to go on from the folder's "
      "last checkpoint on this machine, or remove \"broker\" from {0}/run.json to use another",
      folder_->path().string(), printable(broker), printable(folder_->job())));
}

/// Whether the folder's own job on this broker is the one to watch: it is still going, or is done
/// and has nothing new to do. Otherwise whatever the folder lacks of it is copied first.
bool TrainJob::rejoin(Client& client) {
  if (!is_resumed_ || !profile_ || folder_->is_finished()) return false;
  std::optional<JobEntry> earlier;
  client.patiently([&] { earlier = read_job(client.broker(), folder_->job()); });
  if (!earlier) {
    require_own_broker();
    return false;
  }
  const wire::JobStatusT status = status_of(*earlier, std::nullopt, client.broker().timing());
  JobSettings its_settings = parse_stored_job(earlier->job.settings, status.job);
  if (!its_settings.open_keys.empty() && folder_->has_checkpoint()) {
    fit_to_run(its_settings, read_checkpoint(folder_->path()).checkpoint);
  }
  const bool is_same = resolved_job(its_settings) == submission_.job.settings;
  const bool is_over = has_ended(status) || earlier->cancel;
  if (is_over || is_same)
    samples_ = SampleMirror::of_job(client.broker(), status.job, its_settings, folder_->path());
  if (is_over && !(is_same && status.state == wire::JobState::done)) {
    RunMirror mirror(client.broker(), status.job, its_settings, *folder_);
    client.patiently([&] {
      if (samples_) samples_->catch_up(status);
      mirror.catch_up(status);
      mark_job(client.broker(), status.job, JobMark::fetched);
    });
    submission_ = resumed_submission(settings_, *folder_);
    return false;
  }
  if (!is_same) {
    throw InputError(fmt::format(
        "the run in {0} is still going as {1}, with other settings; watch it with `{2}`, or "
        "first end it with `rollq cancel {1}{3}`",
        folder_->path().string(), status.job, resume_line(), broker_flags()));
  }
  submission_.job.id = status.job;
  say("{} {}", id(), is_over ? "is done; fetching it" : "is still going; watching it again");
  return true;
}

void TrainJob::start(Client& client) {
  client.throw_if_interrupted();
  samples_.reset();
  if (const std::string& record = settings_.rollout.record; !record.empty()) {
    std::error_code absent;
    if (folder_ && std::filesystem::equivalent(record, folder_->path(), absent)) {
      throw InputError(fmt::format(
          "rollout.record is the run folder itself; give it a folder of its own, such as {}",
          (folder_->path() / "samples").string()));
    }
    samples_ = std::make_unique<SampleMirror>(client.broker(), record, id(), settings_,
                                              folder_ ? folder_->path() : "",
                                              folder_ ? folder_->job() : "");
  }
  client.patiently([&] { submit(client.broker(), submission_); });
  if (samples_) samples_->begin();
  if (folder_) folder_->begin(id(), settings_, profile_ ? profile_->server : "");
  say("{} ({}) is submitted{}", id(), printable(settings_.name),
      is_resumed_ ? fmt::format(", to go on from update {}", submission_.first_update) : "");
}

void TrainJob::attach(Client& client, RunMirror::OnLogLine on_log_line) {
  mirror_.emplace(client.broker(), id(), settings_, folder_.value(), std::move(on_log_line));
}

void TrainJob::keep(const wire::JobStatusT& status) {
  // Until there is something to keep, the folder stays fit to be discarded.
  const bool has_results = status.updates > 0 || status.state == wire::JobState::done;
  if (!has_results && (status.state != wire::JobState::failed || status.bad_input)) {
    return mirror_.value().listen();
  }
  try {
    if (samples_) samples_->catch_up(status);
    mirror_.value().catch_up(status);
  } catch (const UnavailableError&) {
    throw;
  } catch (const Error& error) {
    if (!profile_) throw;
    throw Error(fmt::format("{}. {}", error.what(), left_running()));
  }
}

Output TrainJob::conclude(Client& client, const wire::JobStatusT& status) {
  is_left_running_ = false;
  if (has_ended(status)) {
    client.patiently([&] { mark_job(client.broker(), id(), JobMark::fetched); });
  }
  const RunFolder& folder = folder_.value();
  Output output = job_output(status, folder.empty_of_results() ? "" : folder.path().string());
  if (!output.data.contains("out")) output.data["out"] = nullptr;
  return output;
}

bool TrainJob::was_done_already(const wire::JobStatusT& status) const {
  return is_resumed_ && status.state == wire::JobState::done &&
         status.updates == submission_.first_update;
}

void TrainJob::copy_to(Client& client, const wire::JobStatusT& status,
                       const std::filesystem::path& path) const {
  RunFolder folder = RunFolder::holds_run(path) ? RunFolder::open(path) : RunFolder::create(path);
  RunMirror(client.broker(), id(), settings_, folder).catch_up(status);
}

std::string TrainJob::resume_line() const {
  return fmt::format("rollq train {} --resume{}", folder_word(folder_.value().path()),
                     broker_flags());
}

std::string TrainJob::fetch_line() const {
  const std::string out =
      folder_ ? fmt::format(" --out {}", shell_quoted(folder_->path().string())) : "";
  return fmt::format("rollq fetch {}{}{}", id(), out, broker_flags());
}

std::string TrainJob::left_running() const {
  return fmt::format("{} goes on without this command; get its results with: {}", id(),
                     fetch_line());
}

}  // namespace rollq
