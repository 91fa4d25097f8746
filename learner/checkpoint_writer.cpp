#include "learner/checkpoint_writer.h"

#include "lib/broker/jetstream.h"
#include "lib/core/wire.h"
#include "lib/run/replay_blobs.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxWaitingBytes = std::size_t{512} << 20;

}  // namespace

std::size_t size_in_bytes(const Checkpoint& checkpoint) {
  std::size_t size = checkpoint.settings.size();
  for (const auto& [name, data] : checkpoint.sections) size += data.size();
  for (const auto& [policy, replay] : checkpoint.replays) {
    for (const auto& [name, column] : replay.state) size += column.bytes().size();
  }
  return size;
}

CheckpointWriter::CheckpointWriter(Broker& broker, const std::string& job, int keep,
                                   Reporter& reporter)
    : broker_(broker),
      job_(job),
      blob_store_(BlobStore::of_job(broker, job)),
      keep_(std::min(static_cast<std::size_t>(keep), kMaxKept)),
      reporter_(reporter),
      thread_([this] { run(); }) {}

CheckpointWriter::~CheckpointWriter() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void CheckpointWriter::save(Shared checkpoint) {
  // One that waits keeps alive the batches that replay has dropped since.
  std::size_t bytes = size_in_bytes(*checkpoint);
  for (const auto& [policy, replay] : checkpoint->replays) {
    for (const auto& batch : replay.batches) {
      for (const auto& [name, column] : *batch) bytes += column.bytes().size();
    }
  }
  const std::size_t room = std::clamp<std::size_t>(kMaxWaitingBytes / bytes, 1, keep_);
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(checkpoint));
  while (waiting_.size() > room) waiting_.pop_front();
  changed_.notify_all();
}

void CheckpointWriter::save_best(Shared checkpoint) {
  const std::lock_guard lock(mutex_);
  waiting_best_ = std::move(checkpoint);
  changed_.notify_all();
}

bool CheckpointWriter::wait_until_stored(Duration limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit,
                           [&] { return !busy_ && waiting_.empty() && !waiting_best_; });
}

std::string CheckpointWriter::problem() {
  const std::lock_guard lock(mutex_);
  return problem_;
}

bool CheckpointWriter::has_no_room() {
  const std::lock_guard lock(mutex_);
  return refusals_ > 1;
}

void CheckpointWriter::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || waiting_best_ || !waiting_.empty(); });
    if (closing_) return;
    // The best goes first: once a later checkpoint is stored, its evaluation is never run again.
    const Shared best = std::exchange(waiting_best_, nullptr);
    Shared regular;
    if (!waiting_.empty()) {
      regular = std::move(waiting_.front());
      waiting_.pop_front();
    }
    busy_ = true;
    lock.unlock();
    if (best) store(*best, true);
    if (regular) store(*regular, false);
    lock.lock();
    busy_ = false;
    changed_.notify_all();
  }
}

bool CheckpointWriter::persist(const std::function<void()>& step) {
  while (true) {
    std::string problem;
    bool refused = false;
    try {
      broker_.require_ready();
      step();
    } catch (const UnavailableError& error) {
      problem = fmt::format("a checkpoint cannot be stored: {}", error.what());
      refused = dynamic_cast<const BrokerRefused*>(&error) != nullptr;
    }
    std::unique_lock lock(mutex_);
    problem_ = problem;
    refusals_ = refused ? refusals_ + 1 : 0;
    const Duration pause = refused ? broker_.timing().silence() : broker_.timing().heartbeat();
    if (problem.empty()) return true;
    if (changed_.wait_for(lock, pause, [&] { return closing_; })) return false;
  }
}

void CheckpointWriter::commit() {
  // Only a status that was written proves that the job is still this epoch's.
  if (!reporter_.flush()) return;
  for (const std::string& hash : std::exchange(replaced_, {})) blob_store_.remove(hash);
}

void CheckpointWriter::upload(const wire::BlobRefT& blob, ByteView encoded) {
  if (!replaced_.empty()) commit();
  try {
    blob_store_.put(blob, encoded);
    // Its last part may be what filled the broker.
    commit();
  } catch (const BrokerRefused&) {
    // A full broker takes no status either, so give this one's space back now, and that of all but
    // the newest before the next try.
    blob_store_.remove(blob.hash);
    reporter_.change([&](wire::JobStatusT& status) {
      for (auto& kept = status.checkpoints; kept.size() > 1; kept.erase(kept.begin())) {
        replaced_.push_back(kept.front()->blob->hash);
      }
    });
    release_segments();
    throw;
  }
}

bool CheckpointWriter::is_stored(const std::string& hash) {
  bool stored = false;
  reporter_.change([&](const wire::JobStatusT& status) {
    stored = (status.best && status.best->blob->hash == hash) ||
             (!status.checkpoints.empty() && status.checkpoints.back()->blob->hash == hash);
  });
  return stored;
}

void CheckpointWriter::store(const Checkpoint& checkpoint, bool best) {
  try {
    std::optional<Checkpoint> named;
    if (!checkpoint.replays.empty()) {
      named = store_replays(checkpoint);
      if (!named) return;
    }
    const Bytes encoded = encode_checkpoint(named ? *named : checkpoint);
    const wire::BlobRefT blob = blob_ref(encoded);
    if (is_stored(blob.hash) || !persist([&] { upload(blob, encoded); })) return;
    if (named) ledger_->add_checkpoint(blob.hash, *named);
    record(checkpoint, blob, best);
    release_segments();
    persist([&] { commit(); });
  } catch (const std::exception& error) {
    reporter_.log(fmt::format("the checkpoint of update {} was not stored: {}", checkpoint.updates,
                              error.what()));
  }
}

std::optional<Checkpoint> CheckpointWriter::store_replays(const Checkpoint& checkpoint) {
  if (!ledger_ && !persist([&] { open_ledger(); })) return std::nullopt;
  return ledger_->store_replays(checkpoint, [&](const ReplaySegment& segment, ByteView content) {
    return persist([&] { upload(blob_ref(segment), content); });
  });
}

void CheckpointWriter::open_ledger() {
  std::vector<wire::BlobRefT> earlier;
  reporter_.change([&](const wire::JobStatusT& status) {
    for (const auto& stored : status.checkpoints) earlier.push_back(*stored->blob);
  });
  if (earlier.empty()) {
    const std::optional<JobEntry> entry = read_job(broker_, job_);
    if (entry && entry->job.resume) earlier.push_back(*entry->job.resume);
  }
  ReplayLedger ledger;
  for (const wire::BlobRefT& blob : earlier) {
    try {
      ledger.add_checkpoint(blob.hash, decode_checkpoint(blob_store_.get(blob)));
    } catch (const MissingBlob&) {
      continue;
    } catch (const FormatError&) {
      // Nothing can go on from such a checkpoint, so it needs no segment.
      continue;
    }
  }
  ledger_ = std::move(ledger);
}

void CheckpointWriter::release_segments() {
  if (!ledger_) return;
  std::set<std::string> kept;
  reporter_.change([&](const wire::JobStatusT& status) {
    for (const auto& stored : status.checkpoints) kept.insert(stored->blob->hash);
  });
  // Until the job has one of its own, another learner would go on from the one that it came with.
  if (kept.empty()) return;
  std::ranges::copy(ledger_->keep_only(kept), std::back_inserter(replaced_));
}

void CheckpointWriter::record(const Checkpoint& checkpoint, const wire::BlobRefT& blob, bool best) {
  auto stored = std::make_unique<wire::CheckpointRefT>();
  stored->blob = boxed(blob);
  stored->updates = checkpoint.updates;
  reporter_.change([&](wire::JobStatusT& status) {
    if (best) {
      if (status.best) replaced_.push_back(status.best->blob->hash);
      status.best = std::move(stored);
      status.best_return = checkpoint.evaluation_return;
      return;
    }
    auto& kept = status.checkpoints;
    if (!kept.empty() && kept.back()->updates == checkpoint.updates) {
      replaced_.push_back(kept.back()->blob->hash);
      kept.pop_back();
    } else {
      // A job that crashes at the same point each time saves the same checkpoint each time.
      status.crashes = 0;
    }
    kept.push_back(std::move(stored));
    for (; kept.size() > keep_; kept.erase(kept.begin()))
      replaced_.push_back(kept.front()->blob->hash);
  });
  std::erase(replaced_, blob.hash);
}

}  // namespace rollq
