// What to write instead, for the slips that people make in settings files.
#pragma once

#include <string>
#include <string_view>

namespace rollq {

/// For a line that is not TOML. Empty if the slip is not a known one.
std::string hint_for_line(std::string_view line);

/// For text that stands where a number belongs. Empty likewise.
std::string hint_for_number(std::string_view text);

/// For text that stands where true or false belongs. Empty likewise.
std::string hint_for_truth(std::string_view text);

/// What to do about a setting of another library's.
struct NameHint {
  /// The advice holds only for a file that takes this key. Empty if the name is not a known one.
  std::string_view key;
  /// Empty if that key just takes the name's place.
  std::string_view advice;
};

/// For an unknown key that is RLlib's, Tune's or Stable-Baselines3's name for a setting.
NameHint hint_for_name(std::string_view name);

/// The start of a user's text, fit for one line of a message.
std::string excerpt(std::string_view text);

}  // namespace rollq
