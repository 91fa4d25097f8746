#include "lib/run/log_entry.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ctime>

namespace rollq {

/// Every line starts with the time, so no text can pass for an entry, a formula or terminal codes.
std::string log_entry(double time, std::string_view text) {
  constexpr double kYear9999 = 2.534e11;
  const auto seconds = static_cast<std::time_t>(time > 0 ? std::min(time, kYear9999) : 0);
  const std::string stamp = fmt::format("{:%Y-%m-%dT%H:%M:%S}Z ", fmt::gmtime(seconds));
  std::string entry = stamp;
  for (const char letter : text.substr(0, text.find_last_not_of("\r\n") + 1)) {
    if (letter == '\n') {
      // Indented, so that a line of a user's text cannot pass for an entry.
      entry.append("\n").append(stamp).append("  ");
    } else {
      entry += std::iscntrl(static_cast<unsigned char>(letter)) != 0 ? ' ' : letter;
    }
  }
  return entry + "\n";
}

}  // namespace rollq
