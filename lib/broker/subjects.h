// Which subjects of a stream hold a message, however many there are.
#pragma once

#include <map>

#include "lib/broker/connection.h"
#include "lib/broker/names.h"

namespace rollq {

/// How many messages each holds.
using SubjectCounts = std::map<std::string, std::int64_t>;

/// Counts the messages of each subject that matches `filter`. Throws UnavailableError.
SubjectCounts count_subjects(Connection& link, const Stream& stream, const std::string& filter);

/// The subjects that match `filter`, in sorted order. Throws UnavailableError.
std::vector<std::string> subjects_in(Connection& link, const Stream& stream,
                                     const std::string& filter);

inline std::vector<std::string> subjects_in(Connection& link, const Stream& stream) {
  return subjects_in(link, stream, stream.subject(">"));
}

}  // namespace rollq
