// What to write instead, for the slips that people make in settings files.
#pragma once

#include <string>
#include <string_view>

namespace rollq {

/// For a line that is not TOML. Empty if the slip is not a known one.
std::string hint_for_line(std::string_view line);

/// For text that stands where a number or truth value belongs. Empty likewise.
std::string hint_for_text(std::string_view text);

/// For an unknown key that is RLlib's name for a setting, and whose nearest key would mislead.
/// Empty likewise.
std::string hint_for_name(std::string_view name);

/// The start of a user's text, fit for one line of a message.
std::string excerpt(std::string_view text);

}  // namespace rollq
