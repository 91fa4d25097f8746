// Which subjects of a stream hold a message, however many there are.
#pragma once

#include "lib/broker/connection.h"
#include "lib/broker/names.h"

namespace rollq {

/// Those that match `filter`, in sorted order. Throws UnavailableError.
std::vector<std::string> subjects_in(Connection& link, const Stream& stream,
                                     const std::string& filter);

inline std::vector<std::string> subjects_in(Connection& link, const Stream& stream) {
  return subjects_in(link, stream, stream.subject(">"));
}

}  // namespace rollq
