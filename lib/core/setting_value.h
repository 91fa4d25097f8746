// What a user wrote in a TOML file or a --set argument, with where each part of it stands.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rollq {

struct SettingValue {
  enum class Kind : std::uint8_t { table, list, boolean, integer, real, text, date };

  Kind kind = Kind::table;
  /// Its key within its table, in quotes unless it is a bare word.
  std::string name;
  /// "job.toml:12" or "--set train.lr=0": how an error about it starts.
  std::string origin;

  bool boolean = false;
  std::int64_t integer = 0;
  /// This holds the value of an integer too.
  double real = 0;
  std::string text;
  /// A list's items, or a table's members in the order of their lines.
  std::vector<SettingValue> items;

  /// What followed the "=" of a --set argument, for keys that take text.
  std::optional<std::string> typed;
  /// A table that only leads to a --set key, so it changes one member and leaves the others.
  bool partial = false;

  bool is_number() const { return kind == Kind::integer || kind == Kind::real; }
};

/// The text of a settings file, as UTF-8. Throws InputError if it cannot be read or is over 1 MiB.
std::string read_settings_file(const std::filesystem::path& path);

/// Each gives a table, or throws InputError. Errors call the text `source`.
SettingValue parse_toml(std::string_view text, const std::string& source);
SettingValue parse_override(std::string_view key_and_value);

/// Values as TOML, which parse_toml reads back exactly.
std::string toml_text(std::string_view text);
std::string toml_real(double value);

/// Whether a TOML file can hold `text`.
bool is_utf8(std::string_view text);

}  // namespace rollq
