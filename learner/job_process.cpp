#include "learner/job_process.h"

#include <fmt/ranges.h>

#include "learner/collector.h"
#include "learner/folder_copy.h"
#include "learner/job_host.h"
#include "learner/log_source.h"
#include "learner/sampling.h"
#include "learner/update_loop.h"
#include "lib/backends/backend.h"
#include "lib/backends/python/interpreter.h"
#include "lib/broker/placement.h"
#include "lib/core/signals.h"
#include "lib/core/text.h"
#include "lib/hosted/env_source.h"
#include "lib/job/policies.h"
#include "lib/jobfile/job_file.h"
#include "lib/jobfile/task_defaults.h"
#include "lib/run/replay_blobs.h"
#include "producer/drivers/requirements.h"
#include "producer/submission/job_data.h"
#include "producer/submission/prefill.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestJobError = 4000;

/// Tries for ever: the learner ends a job's process that has taken too long to stop.
template <class Work>
auto until_available(Broker& broker, const Work& work) {
  Reminder reminder(broker.timing().reminder());
  while (true) {
    try {
      broker.require_ready(broker.timing().heartbeat());
      return work();
    } catch (const MissingBlob& error) {
      throw Error(fmt::format("its checkpoint is gone: {}", error.what()));
    } catch (const UnavailableError& error) {
      broker.doubt();
      reminder.say(fmt::format("waiting: {}", error.what()));
    }
    std::this_thread::sleep_for(broker.timing().heartbeat() / 4);
  }
}

BackendChoice backend_for(const TrainSettings& train, const Assignment& assignment) {
  return {.backend = train.backend,
          .gpu = assignment.gpu,
          .threads = assignment.threads,
          .replicas = std::max(static_cast<int>(train.gpus), 1),
          .precision = train.precision,
          .graphs = train.graphs && records_graphs(assignment.gpu)};
}

class JobProcess {
 public:
  JobProcess(Broker& broker, JobInbox& inbox, const Assignment& assignment, JobEntry entry)
      : broker_(broker),
        inbox_(inbox),
        assignment_(assignment),
        entry_(std::move(entry)),
        reporter_(
            broker, entry_,
            {.cancelled = [&inbox] { inbox.post(Ending{Ending::Kind::cancelled}); },
             .lost = [&inbox](const auto& why) { inbox.post(Ending{Ending::Kind::lost, why}); }}) {}

  void run() {
    Ending ending;
    try {
      ending = entry_.job.kind == capability::kCollect ? collect() : train(submitted_settings());
    } catch (const std::exception& error) {
      ending = ending_by(error, "the job's model, replay or logs");
      if (ending.kind == Ending::Kind::failed &&
          dynamic_cast<const InputError*>(&error) != nullptr) {
        reporter_.change([](wire::JobStatusT& status) { status.bad_input = true; });
      }
    }
    if (ending.kind == Ending::Kind::lost) return say("stopping: {}", ending.detail);
    conclude(ending);
    if (folder_) folder_->finish();
  }

 private:
  Bytes fetch(const wire::BlobRefT& blob) {
    return until_available(broker_,
                           [&] { return BlobStore::of_job(broker_, assignment_.job).get(blob); });
  }

  std::optional<Checkpoint> download(const wire::BlobRefT* blob) {
    if (blob == nullptr) return std::nullopt;
    Checkpoint checkpoint = decode_checkpoint(fetch(*blob));
    load_replays(checkpoint, [&](const ReplaySegment& segment) {
      reporter_.change([](wire::JobStatusT& status) {
        status.working = "its replay is on its way from the broker";
      });
      return fetch(blob_ref(segment));
    });
    return checkpoint;
  }

  /// With the user's files that came with them.
  JobSettings submitted_settings() {
    const wire::JobT& job = entry_.job;
    JobSettings settings = parse_stored_job(job.settings, "job");
    if (job.scripts) settings.scripts = decode_columns(fetch(*job.scripts));
    if (job.env_source)
      attach_source(settings.env, settings.evaluation.env, fetch(*job.env_source));
    return settings;
  }

  /// Its `describe` gives the spaces that the job learns in, or why the job ended first.
  struct Source {
    std::unique_ptr<BatchSource> batches;
    std::function<std::variant<EnvSpec, Ending>()> describe;
  };

  Source open_rollouts(const JobSettings& settings) {
    auto sampling = std::make_unique<Sampling>(
        broker_, inbox_, reporter_, settings,
        QueueOwner{assignment_.job, settings.name, assignment_.epoch, settings.priority});
    auto describe = [this, &settings, &workers = *sampling]() -> std::variant<EnvSpec, Ending> {
      if (!is_hosted(settings.env)) return env_spec(settings.env);
      reporter_.begin_at(0);
      return workers.describe();
    };
    return {std::move(sampling), describe};
  }

  JobData download_logs() {
    const auto say_how_far = [&](const std::string& how_far) {
      reporter_.change([&](wire::JobStatusT& status) { status.working = how_far; });
    };
    return until_available(broker_, [&] {
      return fetch_data(broker_, entry_.job, assignment_.data_cache, say_how_far);
    });
  }

  Source open_logs(const JobSettings& settings, Evaluations& evaluations) {
    auto logs =
        std::make_unique<LogSource>(inbox_, reporter_, broker_.timing(), settings, download_logs());
    evaluations.score_by(logs->score_metric());
    auto describe = [spec = logs->spec()] { return spec; };
    return {std::move(logs), describe};
  }

  /// Runs `fit`, which gives the job's open keys their values. A driver that has asked its workers
  /// for less than the model now needs is replaced.
  template <class Fit>
  void close_keys(JobSettings& settings, Source& source, const Fit& fit) {
    const bool needed_torch = any_model(settings, acts_with_torch);
    fit();
    if (is_offline(settings) || any_model(settings, acts_with_torch) == needed_torch) return;
    source = {};
    source = open_rollouts(settings);
  }

  /// Leaves `training` empty if the job ends before its environment has been described.
  std::optional<Ending> start(std::optional<Training>& training, JobSettings& settings,
                              Evaluations& evaluations, Source& source) {
    const BackendChoice backend = backend_for(settings.train, assignment_);
    const auto& stored = entry_.status.checkpoints;
    if (const auto from =
            download(stored.empty() ? entry_.job.resume.get() : stored.back()->blob.get())) {
      close_keys(settings, source, [&] { fit_to_run(settings, *from); });
      if (settings.evaluation.every > 0) evaluations.load_from(*from);
      training.emplace(assignment_.job, settings, backend, *from);
      return std::nullopt;
    }
    std::optional<Checkpoint> init = download(entry_.job.init_from.get());
    for (const PolicySettings& policy : policies_of(settings)) {
      if (init || !policy.has_model() || policy.model.init_from.empty()) continue;
      throw InputError(fmt::format("the job states {}, but was submitted without that checkpoint",
                                   init_from_key(settings, policy)));
    }
    const std::variant<EnvSpec, Ending> described = source.describe();
    if (const auto* ending = std::get_if<Ending>(&described)) return *ending;
    if (const auto note = note_of_left_out(std::get<EnvSpec>(described)); !note.empty()) {
      reporter_.log(note);
    }
    close_keys(settings, source, [&] {
      const auto chosen =
          fit_to_spaces(settings, std::get<EnvSpec>(described), init ? &*init : nullptr);
      if (chosen.empty()) return;
      reporter_.log(fmt::format("defaults for these spaces: {}", fmt::join(chosen, ", ")));
    });
    if (init) fit_starting_policies(*init, settings, std::get<EnvSpec>(described));
    std::optional<Log> prefill;
    if (!settings.data.prefill.empty()) {
      prefill = download_logs().train;
      check_prefill(settings, *prefill, std::get<EnvSpec>(described));
    }
    training.emplace(assignment_.job, settings, std::get<EnvSpec>(described), backend,
                     init ? &*init : nullptr, prefill ? &*prefill : nullptr);
    return std::nullopt;
  }

  Ending train(JobSettings settings) {
    python::prefer_program(settings.env.python);
    if (!assignment_.folder.empty()) {
      folder_.emplace(broker_, assignment_.folder / assignment_.job, assignment_.job, settings,
                      reporter_);
    }
    const wire::JobStatusT& claimed = entry_.status;
    Evaluations evaluations(claimed.best ? claimed.best_return : entry_.job.best_return,
                            claimed.best ? claimed.best->updates : -1);
    if (assignment_.epoch > 1) {
      until_available(broker_,
                      [&] { clear_epochs(broker_, assignment_.job, assignment_.epoch - 1); });
    }
    Source source =
        is_offline(settings) ? open_logs(settings, evaluations) : open_rollouts(settings);
    std::optional<Training> training;
    if (const auto ending = start(training, settings, evaluations, source)) return *ending;
    training->note_data(entry_.job.data_fingerprint);
    reporter_.begin_at(training->updates());
    reporter_.log(fmt::format("learner {} {} at update {}, with {}", claimed.learner_name,
                              claimed.epoch > 1 ? "takes over" : "starts", training->updates(),
                              counted(assignment_.threads, "thread")));
    CheckpointWriter writer(broker_, assignment_.job, settings.checkpoint.keep, reporter_);
    Ending ending =
        UpdateLoop({broker_, inbox_, reporter_, writer, *training, evaluations, *source.batches},
                   settings)
            .run();
    source = {};
    return await_last_checkpoint(writer, std::move(ending));
  }

  Ending collect() {
    if (!entry_.job.init_from) throw InputError("the job was submitted without its policies");
    until_available(broker_,
                    [&] { clear_epochs(broker_, assignment_.job, assignment_.epoch - 1); });
    return Collector(broker_, inbox_, reporter_, submitted_settings(),
                     decode_collection(fetch(*entry_.job.init_from)), entry_.status)
        .run();
  }

  Ending await_last_checkpoint(CheckpointWriter& writer, Ending ending) {
    while (ending.kind != Ending::Kind::lost &&
           !writer.wait_until_stored(broker_.timing().heartbeat())) {
      const std::string problem = writer.problem();
      for (const JobSignal& signal : inbox_.take_all(Clock::now())) {
        const auto* other = std::get_if<Ending>(&signal);
        if (other == nullptr || ending.kind == Ending::Kind::lost) continue;
        if (other->kind == Ending::Kind::lost || writer.has_no_room()) ending = *other;
      }
      // A job that is done waits for room, since its weights are nowhere else.
      if (ending.kind != Ending::Kind::done && writer.has_no_room()) {
        reporter_.log(fmt::format("going without the last checkpoint: {}", problem));
        break;
      }
      reporter_.change([&](wire::JobStatusT& status) {
        status.working = problem.empty() ? "the last checkpoint is on its way to the broker" : "";
        status.waiting = problem;
        status.blocked = !problem.empty();
      });
    }
    return ending;
  }

  void conclude(const Ending& ending) {
    using Kind = Ending::Kind;
    wire::JobState state = wire::JobState::queued;
    if (ending.kind == Kind::done) {
      state = wire::JobState::done;
      reporter_.log(fmt::format("reached stop.{}", ending.detail));
    } else if (ending.kind == Kind::failed) {
      state = wire::JobState::failed;
      reporter_.log(fmt::format("failed: {}", ending.detail));
    } else if (ending.kind == Kind::cancelled) {
      state = wire::JobState::cancelled;
      reporter_.log("cancelled");
    } else if (ending.kind == Kind::crashed) {
      reporter_.log(fmt::format("on learner {}, {}", entry_.status.learner_name, ending.detail));
    } else if (ending.kind == Kind::set_aside) {
      reporter_.log(
          fmt::format("learner {} is set aside: {}", entry_.status.learner_name, ending.detail));
    } else {
      reporter_.log(fmt::format("learner {} is stopping, and leaves the job to another",
                                entry_.status.learner_name));
    }
    // In case the link was down when its driver stopped.
    until_available(broker_, [&] { clear_epochs(broker_, assignment_.job, assignment_.epoch); });
    reporter_.stop();
    reporter_.change([&](wire::JobStatusT& status) {
      status.state = state;
      status.waiting.clear();
      status.blocked = false;
      if (ending.kind == Kind::done) status.stopped_by = ending.detail;
      if (ending.kind == Kind::failed) status.error = shortened(ending.detail, kLongestJobError);
      const bool gives_up = ending.kind == Kind::crashed && ++status.crashes >= kMaxJobCrashes;
      if (ending.kind != Kind::set_aside && !gives_up) return;
      status.crashes = 0;
      status.set_aside.push_back(status.learner);
      status.set_aside_reason = fmt::format("on learner {}, {}", status.learner_name,
                                            shortened(ending.detail, kLongestJobError));
    });
    until_available(broker_, [&] { return reporter_.flush(); });
  }

  Broker& broker_;
  JobInbox& inbox_;
  const Assignment& assignment_;
  JobEntry entry_;
  Reporter reporter_;
  std::optional<FolderCopy> folder_;
};

}  // namespace

void run_job_process(const Profile& profile, const Assignment& assignment) {
  SignalWatch signals({SIGINT, SIGTERM, SIGHUP});
  start_log(assignment.job);
  JobInbox inbox;
  const SignalWatch::Listener listener(signals,
                                       [&](int) { inbox.post(Ending{Ending::Kind::released}); });
  Broker broker(profile, Party::learner, Timing::from_environment(), assignment.job);
  std::optional<JobEntry> entry =
      until_available(broker, [&] { return read_job(broker, assignment.job); });
  if (!entry || entry->status.epoch != assignment.epoch) return;
  JobProcess(broker, inbox, assignment, std::move(*entry)).run();
}

}  // namespace rollq
