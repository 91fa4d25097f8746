// Writes recorded samples to the broker before they are learnt from.
#pragma once

#include "learner/job_signals.h"
#include "lib/broker/reporter.h"
#include "lib/run/samples.h"
#include "producer/drivers/task_outlet.h"

namespace rollq {

/// Stores batches in the broker for rollout.record, and only then passes them on. So no checkpoint
/// is ever ahead of the samples, and a job whose samples nobody takes comes to rest.
class SampleWriter {
 public:
  /// It stores no more while `backlog` bytes or more wait in the broker.
  SampleWriter(Broker& broker, JobInbox& inbox, Reporter& reporter, QueueOwner owner,
               double backlog);

  /// Before the first batch is ordered.
  void expect_rows(std::span<const RowForm> forms);

  /// In the order of their numbers.
  void add(Batch batch);

  /// Why batches have been held up for a while; empty if they have not.
  std::string problem();

 private:
  void turn();
  void store_waiting();
  void read_earlier_chunks();
  bool has_room();
  void store_next();
  void set_problem(std::string problem);

  Broker& broker_;
  JobInbox& inbox_;
  Reporter& reporter_;
  QueueOwner owner_;
  std::vector<Seat> seats_;
  double backlog_;
  BlobStore blob_store_;
  /// Until what earlier learners left has been counted.
  std::optional<EventReader> history_;
  /// The chunks that are not known to have been taken, oldest first.
  std::deque<wire::BlobRefT> stored_;
  std::int64_t stored_bytes_ = 0;
  std::deque<Batch> waiting_;
  /// How many of those the chunk in hand has, so that a second try stores the same blob.
  std::size_t in_hand_ = 0;

  Mailbox<Batch> arrivals_;
  std::mutex mutex_;
  std::string problem_;
  Time problem_since_;
  Periodic turns_;
};

}  // namespace rollq
