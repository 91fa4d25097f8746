#include "learner/sample_writer.h"

#include "lib/broker/jetstream.h"

namespace rollq {
namespace {

/// A chunk takes no further batch once it is this large.
constexpr std::size_t kFullChunkBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxBatchesInChunk = 64;

std::size_t batches_for_chunk(const std::deque<Batch>& waiting) {
  std::size_t count = 0;
  for (std::size_t bytes = 0;
       count < std::min(waiting.size(), kMaxBatchesInChunk) && bytes < kFullChunkBytes; ++count) {
    for (const Columns& rows : waiting[count].rows) {
      for (const auto& [name, column] : rows) bytes += column.bytes().size();
    }
  }
  return count;
}

}  // namespace

SampleWriter::SampleWriter(Broker& broker, JobInbox& inbox, Reporter& reporter, QueueOwner owner,
                           double backlog)
    : broker_(broker),
      inbox_(inbox),
      reporter_(reporter),
      owner_(std::move(owner)),
      backlog_(backlog),
      blob_store_(BlobStore::of_job(broker, owner_.job)),
      history_(std::in_place, broker, owner_.job),
      turns_(broker.timing().heartbeat() / 4, [this] { turn(); }) {}

void SampleWriter::expect_rows(std::span<const RowForm> forms) {
  for (const RowForm& form : forms) seats_.push_back(form.seat);
}

void SampleWriter::add(Batch batch) {
  arrivals_.post(std::move(batch));
  turns_.hurry();
}

std::string SampleWriter::problem() {
  const std::lock_guard lock(mutex_);
  // A submitter that is attached takes a full backlog within this time.
  return Clock::now() - problem_since_ > 2 * broker_.timing().heartbeat() ? problem_ : "";
}

void SampleWriter::set_problem(std::string problem) {
  const std::lock_guard lock(mutex_);
  if (problem_.empty()) problem_since_ = Clock::now();
  problem_ = std::move(problem);
}

void SampleWriter::turn() {
  std::ranges::move(arrivals_.take_all(Clock::now()), std::back_inserter(waiting_));
  try {
    store_waiting();
  } catch (const UnavailableError& error) {
    set_problem(fmt::format("samples cannot be stored: {}", error.what()));
  } catch (const std::exception& error) {
    waiting_.clear();
    in_hand_ = 0;
    inbox_.post(
        Ending{Ending::Kind::failed, fmt::format("samples cannot be stored: {}", error.what())});
  }
}

void SampleWriter::store_waiting() {
  while (!waiting_.empty()) {
    broker_.require_ready();
    if (history_) read_earlier_chunks();
    if (!has_room()) {
      return set_problem(fmt::format(
          "{:.3g} MB of samples wait in the broker, and rollout.record_backlog allows no more; "
          "take them with `rollq fetch {}`",
          static_cast<double>(stored_bytes_) / 1e6, owner_.job));
    }
    store_next();
    set_problem("");
  }
}

void SampleWriter::read_earlier_chunks() {
  while (const auto events = history_->next()) {
    for (const auto& blob : events->samples) {
      stored_.push_back(*blob);
      stored_bytes_ += blob->size;
    }
  }
  history_.reset();
}

bool SampleWriter::has_room() {
  if (static_cast<double>(stored_bytes_) < backlog_) return true;
  // They are taken in their order.
  const auto is_taken = [&](const wire::BlobRefT& blob) { return !blob_store_.holds(blob); };
  auto left = std::ranges::partition_point(stored_, is_taken) - stored_.begin();
  for (; left > 0; --left, stored_.pop_front()) stored_bytes_ -= stored_.front().size;
  return static_cast<double>(stored_bytes_) < backlog_;
}

void SampleWriter::store_next() {
  if (in_hand_ == 0) in_hand_ = batches_for_chunk(waiting_);
  SampleChunk chunk{owner_.epoch, waiting_.front().number + 1, seats_};
  for (std::size_t i = 0; i < in_hand_; ++i) chunk.batches.push_back(waiting_[i].rows);
  const Bytes encoded = encode_samples(chunk);
  const wire::BlobRefT blob = blob_ref(encoded);
  try {
    // A blob store of its own, since one remembers each part until it removes that itself.
    BlobStore::of_job(broker_, owner_.job).put(blob, encoded);
  } catch (const BrokerRefused&) {
    // A full broker takes no status either.
    blob_store_.remove(blob.hash);
    throw;
  }
  stored_.push_back(blob);
  stored_bytes_ += blob.size;
  reporter_.add_samples(blob);
  for (; in_hand_ > 0; --in_hand_, waiting_.pop_front()) inbox_.post(std::move(waiting_.front()));
}

}  // namespace rollq
