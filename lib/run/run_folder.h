// The folder that keeps one run. Nothing in it depends on where it is.
//
//   job.toml            the resolved job file
//   run.json            format version, the job that last wrote here, its broker and its result
//   metrics.jsonl       one line for each update
//   evaluations.jsonl   one line for each evaluation
//   log.txt             what the job said
//   tensorboard/        both kinds of metrics as event files
//   checkpoints/        update-00000120.ckpt ..., and best.ckpt
//   replay/             the segments that those name: see replay_folder.h
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lib/core/bytes.h"
#include "lib/core/metrics.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// Holds the folder's lock for as long as it lives. Failed writes throw Error and lose nothing that
/// was there. One thread uses it at a time.
class RunFolder {
 public:
  /// Throws InputError if `path` exists and is not an empty folder.
  static RunFolder create(const std::filesystem::path& path);

  /// Changes nothing until it is written to. Throws InputError if `path` is no run folder, is of a
  /// newer format, or is being written by another process.
  static RunFolder open(const std::filesystem::path& path);

  static bool holds_run(const std::filesystem::path& path);

  RunFolder(RunFolder&& other) noexcept;
  RunFolder& operator=(RunFolder&& other) noexcept;
  ~RunFolder();

  const std::filesystem::path& path() const;

  /// The id of the job that last wrote here; empty if none has.
  const std::string& job() const;

  /// The address of the shared broker that this job was submitted to; empty if none is known.
  const std::string& broker() const;

  /// Records the job that writes from now on, and forgets an earlier result. Call before the rest.
  /// The same job keeps its broker.
  void begin(const std::string& job, const JobSettings& settings, const std::string& broker = "");

  /// Drops the metrics and evaluations of updates after `update`, and any half-written line, so
  /// that a job which goes back to a checkpoint leaves no repeat, in TensorBoard either.
  void rewind(std::int64_t update);

  /// Rows for updates that the folder already has are skipped.
  void add_metrics(std::span<const MetricRow> rows);
  void add_evaluations(std::span<const MetricRow> rows);
  void add_log(double time, const std::string& line);

  /// Stores an encoded checkpoint, then removes all but the newest `checkpoint.keep`.
  void store_checkpoint(std::int64_t update, ByteView encoded);
  void store_best(ByteView encoded);

  bool has_checkpoint() const;

  /// The evaluation return of best.ckpt, if there is one and it opens.
  std::optional<double> best_return() const;

  /// `result` is a JSON object.
  void finish(const std::string& result);

  /// Whether `finish` has been called since the last `begin`.
  bool is_finished() const;

  /// Whether nothing but the job's own settings has been written. A log line or a result counts.
  bool empty_of_results() const;

  /// For a job that never started: undoes `create`, so the same path can be used again. A folder
  /// that was opened, or is not empty of results, stays as it is. Either way the lock is released.
  void discard() &&;

 private:
  struct State;
  explicit RunFolder(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace rollq
