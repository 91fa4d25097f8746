#include "lib/datasets/json_records.h"

#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/datasets/cell.h"

namespace rollq::logs {

std::string_view JsonRecords::next() {
  if (!find_start()) return {};
  record_line_ = line_;
  const std::size_t size = find_end();
  start_ += size;
  return std::string_view(buffer_).substr(start_ - size, size);
}

bool JsonRecords::find_start() {
  for (; start_ < buffer_.size() || read_more(); ++start_) {
    const char letter = buffer_[start_];
    if (letter == '{') return true;
    line_ += letter == '\n' ? 1 : 0;
    open_arrays_ += (letter == '[' ? 1 : 0) - (letter == ']' ? 1 : 0);
    if (open_arrays_ >= 0 && holds(std::string_view(" \t\n,[]"), letter)) continue;
    const std::string_view rest = std::string_view(buffer_).substr(start_, 100);
    throw InputError(fmt::format("{}:{}: {} stands where a JSON object of steps should start",
                                 text_.name(), line_, in_quotes(rest.substr(0, rest.find('\n')))));
  }
  if (open_arrays_ == 0) return false;
  throw InputError(fmt::format("{}:{}: the file ends before its array does; was it cut short?",
                               text_.name(), line_));
}

std::size_t JsonRecords::find_end() {
  std::int64_t depth = 0;
  bool is_in_text = false;
  for (std::size_t at = 0;;) {
    while (start_ + at >= buffer_.size()) {
      if (!read_more()) return buffer_.size() - start_;
    }
    at += std::strcspn(&buffer_[start_ + at], is_in_text ? "\"\\\n" : "\"{}\n");
    const char letter = buffer_[start_ + at];
    if (letter == '\0') continue;
    // A line that was cut short must not swallow those after it.
    if ((letter == '\n' && is_in_text) || (letter == '{' && depth > 0 && follows_value(at))) {
      return at;
    }
    at += letter == '\\' ? 2 : 1;
    if (letter == '"') is_in_text = !is_in_text;
    if (letter == '\n') ++line_;
    if (letter == '{') ++depth;
    if (letter == '}' && --depth == 0) return at;
  }
}

bool JsonRecords::follows_value(std::size_t at) const {
  const std::size_t last = buffer_.find_last_not_of(" \t\n", start_ + at - 1);
  return !holds(std::string_view("[,:"), buffer_[last]);
}

bool JsonRecords::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  if (buffer_.size() > kLongestRecord) {
    throw InputError(fmt::format("{}:{}: the object is over {} MiB; write fewer steps in each",
                                 text_.name(), record_line_, kLongestRecord >> 20));
  }
  const std::string_view block = text_.next();
  buffer_ += block;
  return !block.empty();
}

bool has_overlong_list(std::string_view record) {
  if (record.size() <= 2 * kLargestCell) return false;
  // Only lists of plain values count, whose commas lie between one bracket or quote and the next.
  for (std::size_t at = 0; at < record.size();) {
    const std::size_t end = std::min(record.find_first_of("[]{}\"", at), record.size());
    const std::string_view run = record.substr(at, end - at);
    if (std::cmp_greater_equal(std::ranges::count(run, ','), kLargestCell)) return true;
    at = end + 1;
  }
  return false;
}

std::string with_odd_numbers_quoted(std::string_view record) {
  constexpr std::size_t kMaxDigits = 19;
  std::string mended;
  for (std::size_t at = 0, end = 0; at < record.size(); at = end) {
    if (record[at] == '"') {
      for (end = at + 1; end < record.size() && record[end] != '"';) {
        end += record[end] == '\\' ? 2 : 1;
      }
      ++end;
    } else {
      end = std::clamp(record.find_first_of("\"{}[],: \t\n", at), at + 1, record.size());
    }
    const std::string_view word = record.substr(at, end - at);
    const bool is_odd =
        word == "NaN" || word == "Infinity" || word == "-Infinity" ||
        (word.size() > kMaxDigits && word.find_first_not_of("-0123456789") == std::string::npos);
    if (is_odd) mended += '"';
    mended += word;
    if (is_odd) mended += '"';
  }
  return mended;
}

void refuse_json(std::string_view record, const std::string& file, std::int64_t line,
                 std::string_view cause) {
  std::string why(cause);
  try {
    nlohmann::json::parse(record, [](auto&&...) { return false; }).clear();
  } catch (const nlohmann::json::parse_error& error) {
    const std::size_t stop = std::min(error.byte, record.size());
    std::string_view before = record.substr(0, record.find_last_not_of(" \n{", stop - 1) + 1);
    line += std::ranges::count(before, '\n');
    before.remove_prefix(before.rfind('\n') + 1);
    const std::string last =
        in_quotes(before.substr(std::max<std::size_t>(before.size(), 30) - 30));
    why = error.byte > record.size() ? fmt::format("it is cut short after {}", last)
                                     : fmt::format("it goes wrong at the end of {}", last);
    if (cause.find("UTF-8") != std::string_view::npos) why += "; save it as UTF-8";
  } catch (const nlohmann::json::out_of_range&) {
    why = "a number in it is too large";
  }
  throw InputError(fmt::format("{}:{}: this is not valid JSON: {}", file, line, why));
}

}  // namespace rollq::logs
