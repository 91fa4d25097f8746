// The commands that take a trained policy out of a run.
#pragma once

#include "lib/export/export.h"
#include "lib/job/policies.h"
#include "producer/cli/commands.h"

namespace rollq {

/// The files that `rollq export` is to write. Empty for none.
struct ExportOptions {
  std::string onnx;
  std::string safetensors;
  std::string mlp;
};

inline Json space_value(const Space& space) { return Json::parse(space_json(space)); }

struct SavedPolicy {
  SeatedPolicy seated;
  std::filesystem::path checkpoint;
  /// What it takes and gives, with the keys that docs/commands.md lists.
  Json description;
};

/// The policy that --policy names, or without a name the only one that trained. Throws InputError.
PolicySlot slot_named(const std::string& wanted, const JobSettings& settings, std::int64_t updates);
/// One that it played. Throws InputError if there is none.
Seat seat_of_slot(const PolicySlot& slot, const Checkpoint& checkpoint,
                  const JobSettings& settings);

/// The one that the argument, --best and --policy choose. `spaces`, unless it is empty, is a JSON
/// list of an observation space and an action space that it is to play in. Throws InputError.
SavedPolicy saved_policy(const Options& options, const std::string& spaces = "");

Output export_command(const Options& options, const ExportOptions& files);
Output act_command(const Options& options, std::uint64_t seed, const std::string& spaces);

}  // namespace rollq
