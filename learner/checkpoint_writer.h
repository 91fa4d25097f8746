// Writes a job's checkpoints to the broker in the background.
#pragma once

#include <condition_variable>

#include "learner/replay_ledger.h"
#include "lib/broker/blobs.h"
#include "lib/broker/reporter.h"
#include "lib/job/checkpoint.h"

namespace rollq {

/// Takes checkpoints to the broker on a thread of its own, so that training does not wait. The
/// status names one only when all of it is stored, its replay too, and an old one goes only after
/// that.
class CheckpointWriter {
 public:
  using Shared = std::shared_ptr<const Checkpoint>;

  /// The broker holds the newest `keep`, up to this many.
  static constexpr std::size_t kMaxKept = 200;

  CheckpointWriter(Broker& broker, const std::string& job, int keep, Reporter& reporter);
  CheckpointWriter(const CheckpointWriter&) = delete;
  CheckpointWriter& operator=(const CheckpointWriter&) = delete;
  /// Gives up on those that still wait.
  ~CheckpointWriter();

  /// If they come faster than they can be stored, the oldest that waits is left out.
  void save(Shared checkpoint);
  void save_best(Shared checkpoint);

  /// Whether all were stored within `limit`.
  bool wait_until_stored(Duration limit);

  /// Why the one in hand is not stored yet; empty if nothing is wrong.
  std::string problem();

  /// Whether the broker refuses it even after older ones have made room.
  bool has_no_room();

 private:
  void run();
  void upload(const wire::BlobRefT& blob, ByteView encoded);
  void store(const Checkpoint& checkpoint, bool best);
  /// Empty if the writer is closing.
  std::optional<Checkpoint> store_replays(const Checkpoint& checkpoint);
  void open_ledger();
  void release_segments();
  bool is_stored(const std::string& hash);
  void commit();
  void record(const Checkpoint& checkpoint, const wire::BlobRefT& blob, bool best);
  /// False if the writer is closing.
  bool persist(const std::function<void()>& step);

  Broker& broker_;
  std::string job_;
  BlobStore blob_store_;
  std::size_t keep_;
  Reporter& reporter_;
  /// Blobs to remove once a status without them has been written.
  std::vector<std::string> replaced_;
  /// Only for a job with replay.
  std::optional<ReplayLedger> ledger_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Shared> waiting_;
  Shared waiting_best_;
  bool busy_ = false;
  bool closing_ = false;
  std::string problem_;
  int refusals_ = 0;
  std::thread thread_;
};

/// Roughly what it takes in memory.
std::size_t size_in_bytes(const Checkpoint& checkpoint);

}  // namespace rollq
