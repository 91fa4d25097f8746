// Splits a JSON file into its records.
#pragma once

#include "lib/datasets/log_text.h"

namespace rollq::logs {

/// The outermost objects of a file, be they one a line, in an array, or spread over many lines.
/// It only finds their ends, so that no more than one is in memory.
class JsonRecords {
 public:
  explicit JsonRecords(LogText& text) : text_(text) {}

  /// Empty at the end. It holds until the next call. Throws InputError.
  std::string_view next();

  /// Where that record starts.
  std::int64_t line() const { return record_line_; }

 private:
  bool find_start();
  std::size_t find_end();
  bool follows_value(std::size_t at) const;
  /// Drops what is before `start_`, and so moves it to 0.
  bool read_more();

  LogText& text_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::int64_t line_ = 1;
  std::int64_t record_line_ = 1;
  std::int64_t open_arrays_ = 0;
};

/// Whether a list in it has over kLargestCell items. Parsing takes some 15 times a record's size.
bool has_overlong_list(std::string_view record);

/// Returns the record with quotes around what Python writes and JSON cannot hold: NaN, Infinity and
/// integers past 64 bits.
std::string with_odd_numbers_quoted(std::string_view record);

/// Throws InputError with the line and the text at which `record` stops being JSON.
[[noreturn]] void refuse_json(std::string_view record, const std::string& file, std::int64_t line,
                              std::string_view cause);

}  // namespace rollq::logs
