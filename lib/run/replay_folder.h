// The replay segments of a run folder: replay/HASH.segment.
#pragma once

#include <set>

#include "lib/run/replay_segments.h"

namespace rollq {

/// Only for whoever holds the run folder's lock.
class ReplayFolder {
 public:
  explicit ReplayFolder(std::filesystem::path run_folder) : run_folder_(std::move(run_folder)) {}

  std::filesystem::path file_of(const ReplaySegment& segment) const;

  /// Whether it is there and whole. Each file is read once.
  bool has(const ReplaySegment& segment);

  /// Throws InputError, naming the file and what to do, unless it has each that `from` names.
  void require_all(const CheckpointFile& from);

  /// On the disk when it returns. Throws Error.
  void store(const ReplaySegment& segment, ByteView content);

  /// Once the checkpoint of `update` is stored: removes those that none of the run's checkpoints
  /// names. While one of these does not open, nothing is removed.
  void remove_unnamed(std::int64_t update);

 private:
  std::optional<std::set<std::string>> named_hashes();

  std::filesystem::path run_folder_;
  std::set<std::string> whole_;
  /// By their checkpoints' updates, so that each is read once.
  std::map<std::int64_t, std::vector<ReplaySegment>> listings_;
};

}  // namespace rollq
