// Recorded batches on their way from a learner to a submitter. Each chunk is a blob of the job,
// which the job's history names, and which the submitter removes once it has it.
#pragma once

#include <deque>

#include "lib/broker/blobs.h"
#include "lib/broker/job_events.h"
#include "lib/datasets/log_writer.h"
#include "lib/job/job_settings.h"

namespace rollq {

struct SampleChunk {
  /// So that no two chunks of a job are the same blob.
  std::int64_t epoch = 0;
  /// The update that learns from the first batch. The others follow one by one.
  std::int64_t first_update = 0;
  /// One for each policy that trains.
  std::vector<Seat> seats;
  /// Each has rows for each of those, or none where it made no decision.
  std::vector<std::vector<Columns>> batches;
};

Bytes encode_samples(const SampleChunk& chunk);

/// Throws FormatError.
SampleChunk decode_samples(ByteView bytes);

/// One of the chunk's batches, as the writers of logs take it.
std::vector<PolicyRows> sample_parts(const JobSettings& job, const SampleChunk& chunk,
                                     std::size_t batch);

/// A job's chunks in their order. Calls throw UnavailableError, and can then be repeated.
class SampleFeed {
 public:
  /// It starts after the first `taken`.
  SampleFeed(Broker& broker, const std::string& job, std::int64_t taken);

  /// Empty when there is no more for now.
  std::optional<SampleChunk> next();

  /// Removes all that it has given or skipped from the broker, which makes room for the learner.
  void release();

  /// How many chunks lie behind it, and how many of those someone else had taken.
  std::int64_t position() const { return position_; }
  std::int64_t missed() const { return missed_; }

  /// The update that the job's latest learner began after, as far as the history has been read.
  std::int64_t began_at() const { return began_at_; }

 private:
  EventReader events_;
  BlobStore blob_store_;
  std::int64_t taken_;
  std::deque<wire::BlobRefT> named_;
  std::vector<wire::BlobRefT> skipped_;
  std::vector<std::string> given_;
  std::int64_t position_ = 0;
  std::int64_t missed_ = 0;
  std::int64_t began_at_ = 0;
};

}  // namespace rollq
