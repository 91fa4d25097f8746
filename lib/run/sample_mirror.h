// The folder of rollout.record:
//
//   update-00000012.json   the batch that update 12 learnt from; or update-00000012.parquet, or
//                          with named policies update-00000012.POLICY.parquet for each
//   .rollq-samples         the job that writes here, how many of its chunks have been copied, and
//                          on a second line its run folder
#pragma once

#include "lib/core/folders.h"
#include "lib/datasets/parquet_writer.h"
#include "lib/run/samples.h"
#include "schema/job_status_generated.h"

namespace rollq {

/// Moves a job's samples from the broker into a folder, and holds that folder's lock.
class SampleMirror {
 public:
  /// Throws InputError if the folder cannot be made, or has samples that neither `job` wrote nor
  /// `resumed_job`, which it goes on from in the same `run_folder`. That may be empty.
  SampleMirror(Broker& broker, const std::filesystem::path& folder, std::string job,
               JobSettings settings, const std::filesystem::path& run_folder,
               const std::string& resumed_job = "");

  /// For a job that is in the broker; null if it records nothing. The samples go to rollout.record
  /// if the job was submitted from here, and else into the run folder: a path that comes from the
  /// broker is never written to on its word alone.
  static std::unique_ptr<SampleMirror> of_job(Broker& broker, const std::string& job,
                                              const JobSettings& settings,
                                              const std::filesystem::path& run_folder);

  /// Makes the folder the job's. Call it once the job has been submitted.
  void begin() const { write_mark(); }

  /// Call it before a checkpoint of `status` is copied, so that a resume leaves no gap. Throws
  /// UnavailableError, after which it can be called again, or Error if it cannot write.
  void catch_up(const wire::JobStatusT& status);

  /// For a job that never started: removes a folder that was made for it.
  void discard() const;

 private:
  void write_mark() const;
  void copy(const SampleChunk& chunk);
  void write_batch(std::int64_t update, std::span<const PolicyRows> parts);
  void drop_after(std::int64_t update);

  std::filesystem::path folder_;
  std::string job_;
  JobSettings settings_;
  std::filesystem::path run_folder_;
  /// Null for JSON.
  std::unique_ptr<ParquetWriter> parquet_;
  std::vector<std::filesystem::path> made_;
  FolderLock lock_;
  std::int64_t taken_;
  SampleFeed feed_;
  std::int64_t last_update_ = 0;
  bool has_told_of_gap_ = false;
};

}  // namespace rollq
