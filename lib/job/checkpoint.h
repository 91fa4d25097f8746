// schema/checkpoint.fbs in memory and on disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "lib/core/bytes.h"
#include "lib/job/saved_replay.h"

namespace rollq {

struct Checkpoint {
  std::string job;
  /// The resolved job file.
  std::string settings;
  std::int64_t updates = 0;
  std::int64_t steps = 0;
  double seconds = 0;
  std::optional<double> evaluation_return;
  /// Each component's state, under its own name.
  std::map<std::string, Bytes> sections;
  /// By policy, and only in memory: see replay_segments.h.
  std::map<std::string, SavedReplay> replays;

  /// Throws FormatError if there is none of that name.
  const Bytes& section(const std::string& name) const;
};

/// The sections of one named policy: a Policy, and its Algorithm's Columns.
inline std::string policy_section(const std::string& policy) { return "policy/" + policy; }
inline std::string algorithm_section(const std::string& policy) { return "algorithm/" + policy; }

/// Only a checkpoint that `rollq import` wrote has this section, with the name of the model's file.
/// It holds nothing that sampling leaves behind: no lanes, episodes or replay.
inline const std::string kImportSection = "import";
inline bool is_imported(const Checkpoint& checkpoint) {
  return checkpoint.sections.contains(kImportSection);
}

/// The content of a checkpoint file, checksum included.
Bytes encode_checkpoint(const Checkpoint& checkpoint);

/// Throws FormatError if it is cut, damaged or newer than this build.
Checkpoint decode_checkpoint(ByteView bytes);

struct CheckpointFile {
  std::filesystem::path path;
  Checkpoint checkpoint;
};

/// Reads `path`: a checkpoint file, or a run folder's newest. A bad one throws FormatError that
/// names it and offers the newest earlier one that does open, with what to type to use it.
CheckpointFile read_checkpoint(const std::filesystem::path& path);

/// The checkpoint in `file`, if there is one and it opens.
std::optional<Checkpoint> try_checkpoint_file(const std::filesystem::path& file);

}  // namespace rollq
