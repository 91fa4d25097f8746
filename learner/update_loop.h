// The loop that turns a job's batches into updates.
#pragma once

#include "learner/batch_source.h"
#include "learner/checkpoint_writer.h"
#include "learner/evaluations.h"
#include "learner/speed_report.h"
#include "learner/training.h"
#include "lib/core/clock.h"

namespace rollq {

/// Learns from batches until the job ends, and has evaluations and checkpoints made on the way.
class UpdateLoop {
 public:
  struct Parts {
    Broker& broker;
    JobInbox& inbox;
    Reporter& reporter;
    CheckpointWriter& writer;
    Training& training;
    Evaluations& evaluations;
    BatchSource& source;
  };

  UpdateLoop(Parts parts, const JobSettings& settings);

  /// Unless the job is lost, a checkpoint is with the writer when it returns.
  Ending run();

 private:
  Ending train();
  std::optional<Ending> receive(Duration patience);
  void update();
  void evaluate(Evaluations::Shared checkpoint, const PolicySet& policies);
  void take_snapshots();
  void save(Checkpoint checkpoint);
  Ending await_evaluations(Ending ending);
  void describe(wire::JobStatusT& status);
  void describe_speed(const SpeedTally& tally, int slots, wire::JobStatusT& status) const;
  void report();
  void report_end();
  void report_reproducibility(bool has_stopped_by_time = false);

  Parts parts_;
  const JobSettings& settings_;
  Timing timing_;

  std::deque<Batch> batches_;
  Time counted_ = Clock::now();
  Time saved_ = counted_;
  std::optional<std::int64_t> saved_update_;
  std::int64_t evaluated_update_ = -1;
  bool has_skipped_evaluation_ = false;
  /// What the training last gave as its reason.
  std::string irreproducible_;
  bool has_stopped_learning_ = false;

  /// The state before some update that then went well: what to keep if a later one does not.
  Evaluations::Shared proven_;
  Evaluations::Shared unproven_;
  /// A periodic checkpoint waits until then, so that ruined weights never displace good ones.
  bool saves_when_proven_ = false;
  Time next_snapshot_;
  SpeedTally step_;

  /// Shared with the thread that reports.
  std::mutex mutex_;
  SpeedTally recent_;
  SpeedTally whole_;
  MetricRow last_row_;
  double seconds_ = 0;
  /// This epoch's, and that of the epochs before it.
  Usage usage_;
  std::optional<Usage> earlier_usage_;
  double start_cpu_ = process_cpu_seconds();
  std::optional<Time> updating_since_;
  Periodic reports_;
};

}  // namespace rollq
