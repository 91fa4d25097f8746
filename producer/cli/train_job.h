// One training job of `rollq train`, from its settings to its run folder.
#pragma once

#include "lib/run/run_mirror.h"
#include "lib/run/sample_mirror.h"
#include "producer/cli/client.h"
#include "producer/submission/submission.h"

namespace rollq {

/// Making it checks all that can be checked. It keeps references to `options` and `profile`.
class TrainJob {
 public:
  /// `resumed` is the run folder to go on from; empty for a new run.
  TrainJob(const Options& options, const std::optional<Profile>& profile, JobSettings settings,
           const std::filesystem::path& resumed);
  TrainJob(const TrainJob&) = delete;
  TrainJob& operator=(const TrainJob&) = delete;
  /// A job that never started leaves nothing behind, so the same command can be tried again.
  ~TrainJob();

  const std::string& id() const { return submission_.job.id; }
  const JobSettings& settings() const { return settings_; }
  /// Null for a detached job without --out.
  const RunFolder* folder() const { return folder_ ? &*folder_ : nullptr; }

  /// Does nothing for a resumed run.
  void make_folder(const std::filesystem::path& path);

  /// Submits it, unless the folder's own job is still the one to watch.
  void begin(Client& client);

  /// From now on `keep` copies its results, and `on_log_line` gets what it says.
  void attach(Client& client, RunMirror::OnLogLine on_log_line);
  void keep(const wire::JobStatusT& status);

  /// For the last status that this command will see.
  Output conclude(Client& client, const wire::JobStatusT& status);

  /// Whether it is a resumed run that had nothing left to do.
  bool was_done_already(const wire::JobStatusT& status) const;

  /// For a local run whose folder cannot be written.
  void copy_to(Client& client, const wire::JobStatusT& status,
               const std::filesystem::path& path) const;

  std::string resume_line() const;
  std::string fetch_line() const;
  std::string left_running() const;

 private:
  void require_own_broker() const;
  bool rejoin(Client& client);
  void start(Client& client);
  std::string broker_flags() const { return flags_for_broker(options_, profile_); }

  const Options& options_;
  const std::optional<Profile>& profile_;
  JobSettings settings_;
  bool is_resumed_;
  std::optional<RunFolder> folder_;
  Submission submission_;
  std::unique_ptr<SampleMirror> samples_;
  std::optional<RunMirror> mirror_;
  bool is_left_running_ = false;
};

/// As one word of a command, which cannot pass for a flag.
std::string folder_word(const std::filesystem::path& path);

}  // namespace rollq
