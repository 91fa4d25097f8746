// The kinds of value that a key can take. A Field reads into, and writes from, the variable that it
// was made with, which must outlive it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/core/setting_value.h"

namespace rollq {

struct Field {
  /// For errors and the manual: "a whole number from 1 to 16".
  std::string takes;
  /// Throws InputError, naming the value's origin and `key`, if the value does not fit.
  std::function<void(const SettingValue& value, const std::string& key)> read;
  /// The variable as TOML; empty if it is not set.
  std::function<std::string()> write;
};

/// Throws InputError: "job.toml:3: KEY takes TAKES, not VALUE; ADVICE".
[[noreturn]] void refuse_value(const SettingValue& value, const std::string& key,
                               const std::string& takes, const std::string& advice = "");

/// Text, or the bare words of a --set argument.
std::optional<std::string> text_in(const SettingValue& value);

/// Finite and within [low, high]. A whole number may be written as 1e6.
Field whole_field(int& target, int low, int high);
Field whole_field(std::int64_t& target, std::int64_t low, std::int64_t high);
Field real_field(double& target, double low, double high);

/// Up to `most` whole numbers.
Field whole_list_field(std::vector<int>& target, int low, int high, std::size_t most);

Field boolean_field(bool& target);

/// Seconds, as a number or as parse_duration reads them.
Field duration_field(double& target, double low, double high);

Field text_field(std::string& target, std::size_t most_bytes);

/// Letters, digits, - and _, so that it is safe in a subject or a file name. At most 64 bytes.
Field word_field(std::string& target, std::size_t most_bytes);

/// Kept as an absolute path, or empty. A relative one starts at `folder`, or in a --set argument at
/// the current folder. It need not exist.
Field path_field(std::string& target, std::filesystem::path folder);

Field choice_field(std::string& target, std::vector<std::string> choices);

/// `names` are in the order of the enumerators, which count from 0.
template <class Enum>
Field enum_field(Enum& target, const std::vector<std::string>& names) {
  std::string unused;
  return {choice_field(unused, names).takes,
          [&target, names](const SettingValue& value, const std::string& key) {
            std::string name;
            choice_field(name, names).read(value, key);
            target = static_cast<Enum>(std::ranges::find(names, name) - names.begin());
          },
          [&target, names] { return toml_text(names.at(static_cast<std::size_t>(target))); }};
}

/// What `make(T&)` takes, or "none", which lets --set take back what a file states.
template <class T, class Make>
Field optional_field(std::optional<T>& target, Make make) {
  T unused{};
  return {make(unused).takes,
          [&target, make](const SettingValue& value, const std::string& key) {
            if (text_in(value) == "none") {
              target.reset();
            } else {
              make(target ? *target : target.emplace()).read(value, key);
            }
          },
          [&target, make] { return target ? make(*target).write() : std::string(); }};
}

}  // namespace rollq
