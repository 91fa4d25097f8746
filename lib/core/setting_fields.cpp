#include "lib/core/setting_fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstdlib>

#include "lib/core/duration.h"
#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

using ValueKind = SettingValue::Kind;

std::string as_written(const SettingValue& value) {
  switch (value.kind) {
    case ValueKind::table:
      return "a table";
    case ValueKind::list:
      return "this list";
    case ValueKind::boolean:
      return value.boolean ? "true" : "false";
    case ValueKind::integer:
      return std::to_string(value.integer);
    case ValueKind::real:
      return toml_real(value.real);
    case ValueKind::text:
      return "the text " + excerpt(toml_text(value.text));
    case ValueKind::date:
      break;
  }
  return "a date or time of day";
}

/// As refuse_value, for a key that takes a number.
[[noreturn]] void refuse_number(const SettingValue& value, const std::string& key,
                                const std::string& takes) {
  refuse_value(value, key, takes, value.kind == ValueKind::text ? hint_for_number(value.text) : "");
}

/// 1_000_000, as a job file may spell it.
std::string grouped(std::int64_t number) {
  if (number < 100'000) return std::to_string(number);
  std::string digits = with_commas(number);
  std::ranges::replace(digits, ',', '_');
  return digits;
}

std::optional<std::int64_t> whole_in(const SettingValue& value) {
  if (value.kind == ValueKind::integer) return value.integer;
  // From 2^53 on, a float may not be the number that was written.
  const bool exact = std::abs(value.real) < 0x1p53 && value.real == std::trunc(value.real);
  if (value.kind != ValueKind::real || !exact) return std::nullopt;
  return static_cast<std::int64_t>(value.real);
}

template <class T>
Field any_whole_field(T& target, T low, T high) {
  const std::string takes =
      fmt::format("a whole number from {} to {}", grouped(low), grouped(high));
  return {takes,
          [&target, low, high, takes](const SettingValue& value, const std::string& key) {
            const std::optional<std::int64_t> whole = whole_in(value);
            if (!whole && value.real >= 0x1p53 && value.real <= static_cast<double>(high)) {
              refuse_value(value, key, takes, "write out the digits of so large a number");
            }
            if (!whole || *whole < low || *whole > high) refuse_number(value, key, takes);
            target = static_cast<T>(*whole);
          },
          [&target] { return grouped(target); }};
}

/// Text that `accept` checks, and may change, before it is kept.
using TextCheck = std::function<void(std::string& text, const SettingValue& value,
                                     const std::string& key, const std::string& takes)>;

Field checked_text_field(std::string& target, const std::string& takes, TextCheck accept) {
  return {takes,
          [&target, takes, accept = std::move(accept)](const SettingValue& value,
                                                       const std::string& key) {
            std::optional<std::string> text = text_in(value);
            if (!text) refuse_value(value, key, takes, "write it in quotes");
            accept(*text, value, key, takes);
            target = *std::move(text);
          },
          [&target] { return toml_text(target); }};
}

double seconds_of(const SettingValue& value, const std::string& key, const std::string& takes) {
  if (value.is_number()) return value.real;
  if (value.kind != ValueKind::text) refuse_value(value, key, takes, R"(write "90s" or "1h30m")");
  try {
    return parse_duration(value.text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}: {}", value.origin, key, error.what()));
  }
}

}  // namespace

void refuse_value(const SettingValue& value, const std::string& key, const std::string& takes,
                  const std::string& advice) {
  throw InputError(fmt::format("{}: {} takes {}, not {}{}{}", value.origin, key, takes,
                               as_written(value), advice.empty() ? "" : "; ", advice));
}

std::optional<std::string> text_in(const SettingValue& value) {
  return value.kind == ValueKind::text ? value.text : value.typed;
}

Field whole_field(int& target, int low, int high) { return any_whole_field(target, low, high); }

Field whole_field(std::int64_t& target, std::int64_t low, std::int64_t high) {
  return any_whole_field(target, low, high);
}

Field real_field(double& target, double low, double high) {
  const std::string takes = fmt::format("a number from {:g} to {:g}", low, high);
  return {takes,
          [&target, low, high, takes](const SettingValue& value, const std::string& key) {
            const bool fits = value.is_number() && value.real >= low && value.real <= high;
            if (!fits) refuse_number(value, key, takes);
            target = value.real;
          },
          [&target] { return toml_real(target); }};
}

Field whole_list_field(std::vector<int>& target, int low, int high, std::size_t most) {
  const std::string takes =
      fmt::format("a list of up to {} whole numbers from {} to {}", most, low, high);
  return {takes,
          [&target, low, high, most, takes](const SettingValue& value, const std::string& key) {
            if (value.kind != ValueKind::list)
              refuse_value(value, key, takes, "write it as [8, 8]");
            if (value.items.size() > most) refuse_value(value, key, takes);
            target.clear();
            for (const SettingValue& item : value.items) {
              whole_field(target.emplace_back(), low, high).read(item, "each item of " + key);
            }
          },
          [&target] { return fmt::format("[{}]", fmt::join(target, ", ")); }};
}

Field boolean_field(bool& target) {
  const std::string takes = "true or false";
  return {takes,
          [&target, takes](const SettingValue& value, const std::string& key) {
            if (value.kind != ValueKind::boolean) {
              refuse_value(value, key, takes, hint_for_truth(value.text));
            }
            target = value.boolean;
          },
          [&target] { return target ? "true" : "false"; }};
}

Field duration_field(double& target, double low, double high) {
  const std::string takes =
      fmt::format("a duration from {} to {}", format_duration(low), format_duration(high));
  return {takes,
          [&target, low, high, takes](const SettingValue& value, const std::string& key) {
            const double seconds = seconds_of(value, key, takes);
            const bool fits = seconds >= low && seconds <= high;
            if (!fits) refuse_value(value, key, takes);
            target = seconds;
          },
          [&target] {
            const std::string rounded = format_duration(target);
            return parse_duration(rounded) == target ? toml_text(rounded) : toml_real(target);
          }};
}

Field text_field(std::string& target, std::size_t most_bytes) {
  return checked_text_field(
      target, fmt::format("text of up to {} bytes", most_bytes),
      [most_bytes](const std::string& text, const auto& value, const auto& key, const auto& takes) {
        if (text.size() > most_bytes) refuse_value(value, key, takes);
      });
}

Field word_field(std::string& target, std::size_t most_bytes) {
  return checked_text_field(
      target, fmt::format("a word of up to {} letters, digits, - and _", most_bytes),
      [most_bytes](const std::string& text, const auto& value, const auto& key, const auto& takes) {
        if (!is_word(text) || text.size() > most_bytes) refuse_value(value, key, takes);
      });
}

Field path_field(std::string& target, std::filesystem::path folder) {
  return checked_text_field(
      target, "a path",
      [folder = std::move(folder)](std::string& text, const auto& value, const auto& key,
                                   const auto& takes) {
        constexpr std::size_t kLongestPath = 4000;
        if (text.empty()) return;
        // No shell expands the ~ in a file, or after the "=" of a dotted key.
        const char* const home = std::getenv("HOME");
        if (text.starts_with("~/") && home != nullptr) text = home + text.substr(1);
        text = std::filesystem::absolute(value.typed ? text : (folder / text).string());
        // In "runs\new" TOML reads a line break, so control characters betray backslashes too.
        if (std::ranges::any_of(text, [](unsigned char c) { return c == '\\' || c < ' '; })) {
          refuse_value(value, key, takes, "write paths with / in place of \\");
        }
        if (text.size() > kLongestPath || !is_utf8(text)) {
          refuse_value(value, key, takes, "in full it must be UTF-8 text of at most 4000 bytes");
        }
      });
}

Field choice_field(std::string& target, std::vector<std::string> choices) {
  const std::string all = fmt::format(R"(one of "{}")", fmt::join(choices, R"(", ")"));
  return checked_text_field(
      target, all,
      [choices = std::move(choices)](const std::string& text, const SettingValue& value,
                                     const std::string& key, const std::string& /*takes*/) {
        if (std::ranges::find(choices, text) != choices.end()) return;
        // By its letters "gpu" is nearest to "cpu".
        const bool means_cuda = edit_distance(text, "gpu") == 0 && holds(choices, "cuda");
        throw InputError(fmt::format("{}: {} cannot be '{}'; {}", value.origin, key, excerpt(text),
                                     suggest(means_cuda ? "cuda" : text, choices)));
      });
}

}  // namespace rollq
