// The keys of [data]: an offline job's logs, and how to read them. docs/logs.md has the formats.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/space.h"

namespace rollq {

/// What a log calls each part of a step. Empty for the usual names; "none" to leave it unread.
/// A name that ends in * stands for all the columns that start with the rest.
struct DataColumns {
  using Names = std::vector<std::string>;

  Names observation;
  Names next_observation;
  Names action;
  Names mask;
  Names next_mask;
  Names reward;
  Names terminated;
  Names truncated;
  Names episode;
  Names step;
  Names agent;
  Names probability;
  Names log_probability;
};

constexpr int kMaxLoggedChoices = 65'536;

enum class DecimalMark : std::uint8_t { automatic, point, comma };

struct DataSettings {
  /// A file, folder or glob, as an absolute path. `train` is empty unless the job is offline.
  std::string train;
  std::string test;
  /// The key train.prefill: logs that an online job's replay starts with, read as those two are.
  std::string prefill;
  /// As in the first release, a folder's files of arrays are left out if it has logs of text.
  bool lists_only_text = false;
  /// Whose batches to take from multi-agent logs; empty if they hold only one's.
  std::string policy;
  /// An episode that ends after so many steps was truncated, whatever its flag; 0 for no limit.
  std::optional<int> time_limit;
  /// The number of discrete actions; 0 to infer the action space.
  int actions = 0;
  /// The bounds of continuous actions; empty to infer the action space.
  std::vector<float> action_low;
  std::vector<float> action_high;
  /// The logged actions are already a policy's, with -1 and 1 at the bounds.
  std::optional<bool> actions_normalized;
  /// The logged observations are those that left a normalising wrapper.
  std::optional<bool> observations_normalized;
  /// The shape of one logged observation; empty to infer it.
  std::vector<int> observation_shape;
  /// An observation is one of so many states, and becomes one-hot; 0 if it is numbers.
  int states = 0;
  /// Whether observations are pixels; empty to infer it.
  std::optional<bool> images;
  Channels channels = Channels::automatic;
  /// A logged image is so many frames, stacked along its channels.
  int frame_stack = 1;
  DecimalMark decimal = DecimalMark::automatic;
  DataColumns columns;
};

}  // namespace rollq
