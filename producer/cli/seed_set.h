// `rollq train --seeds`: the runs of one job file with several seeds, in one folder.
//
//   seeds.json   format version, and the seeds
//   job.toml     their job, which runs from any folder
//   seed-1/      a run folder for each
#pragma once

#include <filesystem>
#include <optional>

#include "lib/core/folders.h"
#include "lib/job/job_settings.h"
#include "producer/cli/commands.h"

namespace rollq {

/// Whether `rollq train` has --seeds, or is to resume a folder that was made with it.
bool is_about_seeds(const Options& options);

Output train_seeds(const Options& options);

/// What the arguments and the folder say is to be run. Throws InputError.
class SeedSet {
 public:
  explicit SeedSet(const Options& options);
  SeedSet(const SeedSet&) = delete;
  SeedSet& operator=(const SeedSet&) = delete;
  /// A new folder in which no run has left anything is removed.
  ~SeedSet();

  const std::vector<std::int64_t>& seeds() const { return seeds_; }
  JobSettings job_of(std::int64_t seed) const;

  /// Empty until `store`, unless it is resumed or --out names it.
  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path folder_of(std::int64_t seed) const;

  /// Makes and locks the folder, at `fallback` if it has no path yet, and writes its files.
  void store(const std::filesystem::path& fallback);

 private:
  void resume(const Options& options);

  std::filesystem::path path_;
  std::vector<std::int64_t> seeds_;
  JobSettings job_;
  std::optional<FolderLock> lock_;
  /// The folders that were made for it, innermost first; not set if it is resumed.
  std::optional<std::vector<std::filesystem::path>> created_;
};

}  // namespace rollq
