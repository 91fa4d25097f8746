// Logged episodes in memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/core/columns.h"
#include "lib/env/env_group.h"

namespace rollq {

struct Log {
  /// Continuous actions have infinite bounds unless the log or the job gave some.
  Seat seat;
  /// They pass check_rows(rows, seat). A segment is one agent's episode, and is `cut` if the log
  /// ends before it does. Two segments may have the same episode number. Every policy is 0.
  Columns rows;
  /// Empty if every row has a possible probability. Otherwise the first that is missing or
  /// impossible, by file, line and column; row::kLogProb is 0 in all such rows.
  std::string probability_fault;
  /// Empty if every segment starts where its episode does. Otherwise the first that does not.
  std::string episode_fault;
  /// Empty unless a time limit seems to have ended episodes, and nothing says so.
  std::string time_limit_doubt;
  /// What the reader assumed or noticed, for the user.
  std::vector<std::string> notes;

  std::size_t steps() const;

  /// The first row of each segment, and then the number of rows.
  std::vector<std::size_t> episode_starts() const;
};

/// An offline job's logs. Both have the same seat.
struct JobData {
  Log train;
  std::optional<Log> test;
};

/// The fingerprint is the same for the same seat and rows, whatever files they came from.
std::string fingerprint_of(const JobData& data);

/// The section of an offline job's checkpoint that holds that fingerprint, as text.
inline const std::string kDataSection = "data";

Bytes encode_data(const JobData& data);

/// It has no notes. Throws FormatError for anything that encode_data could not have written.
JobData decode_data(ByteView bytes);

}  // namespace rollq
