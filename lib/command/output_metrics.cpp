#include "lib/command/output_metrics.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestLine = std::size_t{64} << 10;
constexpr std::string_view kStepName = "step";

/// Also "nan" and "inf".
std::optional<double> number_in(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

/// As a sentence has it, perhaps before a punctuation mark. Python's None and JSON's null are NaN.
std::optional<double> printed_number(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(",;:.)]}| ") + 1);
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text == "None" || text == "null" ? NAN : number_in(text);
}

std::int64_t step_from(std::optional<double> number) {
  constexpr double kLargestStep = 9e18;
  return number && *number >= 0 && *number < kLargestStep ? static_cast<std::int64_t>(*number) : -1;
}

/// Python's json and C's printf write NaN and infinities as bare words, which JSON lacks.
std::string with_quoted_non_finites(std::string_view line) {
  static const re2::RE2 kTextOrWord(
      R"((?is)(.*?)(?:("(?:[^"\\]|\\.)*")|(-?(?:nan|inf(?:inity)?))))", re2::RE2::Latin1);
  re2::StringPiece rest(line.data(), line.size());
  std::string quoted;
  for (std::string before, text, word;
       re2::RE2::Consume(&rest, kTextOrWord, &before, &text, &word);) {
    quoted += word.empty() ? before + text : fmt::format(R"({}"{}")", before, word);
  }
  return quoted.append(rest.data(), rest.size());
}

std::optional<double> number_of(const nlohmann::ordered_json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_null()) return NAN;
  return value.is_string() ? number_in(value.get<std::string>()) : std::nullopt;
}

void add_members(const nlohmann::ordered_json& object, const std::string& prefix, std::int64_t step,
                 Readings& readings) {
  constexpr std::size_t kLongestPrefix = 200;
  for (const auto& member : object.items()) {
    const std::string name = prefix + member.key();
    if (member.value().is_object() && name.size() < kLongestPrefix) {
      add_members(member.value(), name + ".", step, readings);
    } else if (const auto number = number_of(member.value()); number && name != kStepName) {
      readings.add(name, step, *number);
    } else if (!number && !name.empty() && name == readings.scored()) {
      readings.unreadable(name, fmt::format("{} is {}, which is not a number; report one like 0.5",
                                            name, shortened(member.value().dump(), 100)));
    }
  }
}

}  // namespace

void LineSplitter::add(std::string_view piece, const OnLine& on_line) {
  while (!piece.empty()) {
    const std::size_t end = piece.find_first_of("\r\n");
    open_ += piece.substr(0, std::min(end, kLongestLine - open_.size()));
    if (end == std::string_view::npos) return;
    if (!open_.empty()) on_line(open_);
    open_.clear();
    piece.remove_prefix(end + 1);
  }
}

PatternReader::PatternReader(const std::string& pattern, const std::string& unnamed)
    : expression_(std::make_shared<re2::RE2>(pattern, re2::RE2::Quiet)) {
  if (!expression_->ok()) {
    throw InputError(
        fmt::format("the pattern '{}' cannot be read: {}. Write one like 'loss=(?P<loss>\\S+)', in "
                    "RE2's syntax",
                    shortened(pattern, 200), expression_->error()));
  }
  names_.resize(static_cast<std::size_t>(expression_->NumberOfCapturingGroups()) + 1);
  for (const auto& [group, name] : expression_->CapturingGroupNames()) {
    names_[static_cast<std::size_t>(group)] = name;
  }
  if (std::ranges::any_of(names_,
                          [](const auto& name) { return !name.empty() && name != kStepName; })) {
    return;
  }
  const auto first = std::find(names_.begin() + 1, names_.end(), "");
  (first == names_.end() ? names_.front() : *first) = unnamed.empty() ? "value" : unnamed;
}

void PatternReader::read(std::string_view line, Readings& readings) const {
  static const re2::RE2 kColour(R"(\x1b\[[0-9;?]*[A-Za-z])", re2::RE2::Latin1);
  std::string plain;
  if (holds(line, '\x1b')) {
    plain = line;
    re2::RE2::GlobalReplace(&plain, kColour, "");
    line = plain;
  }
  std::vector<re2::StringPiece> groups(names_.size());
  if (!expression_->Match({line.data(), line.size()}, 0, line.size(), re2::RE2::UNANCHORED,
                          groups.data(), static_cast<int>(groups.size()))) {
    return;
  }
  const auto text_of_group = [&](std::size_t group) {
    return std::string_view(groups[group].data(), groups[group].size());
  };
  std::int64_t step = -1;
  for (std::size_t group = 0; group < names_.size(); ++group) {
    if (names_[group] == kStepName) step = step_from(printed_number(text_of_group(group)));
  }
  for (std::size_t group = 0; group < names_.size(); ++group) {
    const std::string& name = names_[group];
    if (name.empty() || name == kStepName || groups[group].data() == nullptr) continue;
    const std::string_view text = text_of_group(group);
    if (const auto number = printed_number(text)) {
      readings.add(name, step, *number);
      continue;
    }
    // A word is from some other line that the pattern happens to match. But 1,024, tensor(0.9) and
    // a number with a typographic minus sign are lost reports.
    static const re2::RE2 kNumberLike(R"( *([\w.]*[(\[])*([-+]|\xe2\x88\x92)?\.?\d.*)",
                                      re2::RE2::Latin1);
    const bool is_report = re2::RE2::FullMatch({text.data(), text.size()}, kNumberLike);
    readings.unreadable(is_report ? name : "",
                        fmt::format("the pattern found '{}' for {}, which is not a number; print "
                                    "one like 1024.5, and match only that",
                                    shortened(text, 100), name));
  }
}

void read_json_metrics(std::string_view record, Readings& readings) {
  using Object = nlohmann::ordered_json;
  Object object = Object::parse(record, nullptr, /*allow_exceptions=*/false);
  if (object.is_discarded())
    object = Object::parse(with_quoted_non_finites(record), nullptr, false);
  if (!object.is_object()) {
    const std::string& scored = readings.scored();
    const std::string key = scored.substr(scored.rfind('.') + 1);
    const bool is_report =
        record.starts_with('{') && (record.find(key + '"') != std::string::npos ||
                                    record.find(key + '\'') != std::string::npos);
    return readings.unreadable(
        is_report ? scored : "",
        fmt::format(
            R"($ROLLQ_METRICS takes JSON objects of up to 64 KiB, such as {{"loss": 0.5}}, )"
            "and not: {}",
            shortened(record, 100)));
  }
  const auto step = object.find(kStepName);
  add_members(object, "", step == object.end() ? -1 : step_from(number_of(*step)), readings);
}

}  // namespace rollq
