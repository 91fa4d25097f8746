#include "lib/run/run_mirror.h"

#include "lib/broker/blobs.h"
#include "lib/broker/job_store.h"
#include "lib/broker/status_json.h"
#include "lib/core/files.h"
#include "lib/jobfile/task_defaults.h"
#include "lib/run/log_entry.h"
#include "lib/run/replay_blobs.h"

namespace rollq {

RunMirror::RunMirror(Broker& broker, std::string job, const JobSettings& settings,
                     RunFolder& folder, OnLogLine on_log_line)
    : broker_(broker),
      job_(std::move(job)),
      settings_(settings),
      folder_(folder),
      replay_(folder.path()),
      on_log_line_(std::move(on_log_line)),
      events_(broker, job_) {
  const std::filesystem::path log = folder_.path() / "log.txt";
  if (folder_.job() == job_ && std::filesystem::exists(log)) earlier_log_ = text_of(read_file(log));
  folder_.begin(job_, settings);
}

void RunMirror::copy(const wire::JobEventsT& events) {
  if (std::exchange(epoch_, events.epoch) != events.epoch) folder_.rewind(events.first_update);
  folder_.add_metrics(unpack_rows(events.metrics.get()));
  folder_.add_evaluations(unpack_rows(events.evaluations.get()));
  for (const auto& line : events.log) folder_.add_log(line->time, line->text);
}

bool RunMirror::read_next() {
  std::optional<wire::JobEventsT> events = events_.next();
  if (!events) {
    // What comes from now on is new, even if the job has said the same before.
    earlier_log_.clear();
    return false;
  }
  std::erase_if(events->log, [&](const auto& line) {
    // The time tells it from the same words of an earlier job of this run.
    return earlier_log_.find(log_entry(line->time, line->text)) != std::string::npos;
  });
  for (const auto& line : events->log) {
    if (on_log_line_) on_log_line_(line->text);
  }
  unwritten_.push_back(std::move(*events));
  return true;
}

void RunMirror::listen() {
  while (read_next()) {
  }
}

std::optional<Bytes> RunMirror::download(const wire::CheckpointRefT& checkpoint, bool is_final) {
  if (copied_.contains(checkpoint.blob->hash)) return std::nullopt;
  return download(*checkpoint.blob, checkpoint.updates, is_final);
}

std::optional<Bytes> RunMirror::download(const wire::BlobRefT& blob, std::int64_t update,
                                         bool is_final) {
  try {
    return BlobStore::of_job(broker_, job_).get(blob);
  } catch (const MissingBlob& error) {
    // A newer one has since taken its place.
    if (!is_final) return std::nullopt;
    throw Error(fmt::format("the checkpoint of update {} is gone: {}", update, error.what()));
  }
}

void RunMirror::copy_checkpoint(const wire::CheckpointRefT& checkpoint, bool is_final) {
  const std::optional<Bytes> content = download(checkpoint, is_final);
  if (!content) return;
  const Checkpoint decoded = decode_checkpoint(*content);
  if (!settings_.open_keys.empty()) {
    fit_to_run(settings_, decoded);
    folder_.begin(job_, settings_);
  }
  const std::vector<ReplaySegment> segments = segments_named_in(decoded);
  ReplayProgress progress(broker_, "to the run folder", segments.size());
  for (const ReplaySegment& segment : segments) {
    progress.next();
    if (replay_.has(segment)) continue;
    const std::optional<Bytes> batches = download(blob_ref(segment), checkpoint.updates, is_final);
    if (!batches) return;
    replay_.store(segment, *batches);
  }
  folder_.store_checkpoint(checkpoint.updates, *content);
  copied_.insert(checkpoint.blob->hash);
  replay_.remove_unnamed(checkpoint.updates);
}

void RunMirror::catch_up(const wire::JobStatusT& status) {
  for (; !unwritten_.empty() || read_next(); unwritten_.pop_front()) copy(unwritten_.front());
  const bool ended = has_ended(status);
  std::set<std::string> current;
  for (const auto& checkpoint : status.checkpoints) {
    copy_checkpoint(*checkpoint, ended && checkpoint == status.checkpoints.back());
    current.insert(checkpoint->blob->hash);
  }
  if (status.best) {
    if (const auto content = download(*status.best, ended)) {
      folder_.store_best(*content);
      copied_.insert(status.best->blob->hash);
    }
    current.insert(status.best->blob->hash);
  }
  std::erase_if(copied_, [&](const std::string& hash) { return !current.contains(hash); });
  if (ended) folder_.finish(json_text(status_json(status)));
}

}  // namespace rollq
