// All that a job has learnt and will sample next: what a checkpoint holds.
#pragma once

#include "learner/episode_window.h"
#include "learner/job_policies.h"
#include "learner/reproducibility.h"
#include "learner/sent_policies.h"

namespace rollq {

class Training {
 public:
  struct Step {
    MetricRow row;
    /// The batch that this update made room for.
    SamplingPlan::SharedOrder next;
  };

  /// A new job, with the weights of `start` and the replay of `prefill` where those are not null.
  Training(std::string job, JobSettings settings, EnvSpec spec, const BackendChoice& backend,
           const Checkpoint* start, const Log* prefill = nullptr);

  /// Goes on exactly. Throws InputError if `from` is damaged or of other settings.
  Training(std::string job, JobSettings settings, const BackendChoice& backend,
           const Checkpoint& from);

  /// If it throws, only an earlier checkpoint is of any use.
  Step learn(Batch batch);

  /// Keeps the fingerprint of an offline job's logs, so that a resume can refuse others.
  void note_data(std::string_view fingerprint) {
    data_fingerprint_.assign(fingerprint.begin(), fingerprint.end());
  }

  void add_seconds(double seconds) { seconds_ += seconds; }

  /// The key of [stop] that has been reached, if any.
  std::optional<std::string> stop_reached() const;

  /// What has happened that another run of the job need not repeat, or nothing.
  const std::string& why_irreproducible() const;

  Checkpoint checkpoint() const;
  std::string weights_hash() const { return policies_.weights_hash(); }
  std::vector<std::string> warnings_at_end() const { return policies_.warnings_at_end(); }
  std::vector<RowForm> row_forms() const { return policies_.row_forms(); }

  const SamplingPlan& plan() const { return plan_; }
  PolicySet policies() const { return policies_.published(); }
  const EpisodeWindow& episodes() const { return episodes_; }
  std::int64_t updates() const { return updates_; }
  std::int64_t steps() const { return steps_; }
  double seconds() const { return seconds_; }

 private:
  void count_episodes(const Episodes& episodes, Metrics& metrics);

  std::string job_;
  JobSettings settings_;
  std::string resolved_;
  EnvSpec spec_;
  Bytes data_fingerprint_;
  JobPolicies policies_;
  SentPolicies sent_;
  SamplingPlan plan_;
  EpisodeWindow episodes_;
  /// Of this process's updates.
  Provenance provenance_;
  Reproducibility reproducibility_;
  std::int64_t updates_ = 0;
  std::int64_t steps_ = 0;
  double seconds_ = 0;
};

}  // namespace rollq
