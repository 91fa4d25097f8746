// Reads a log file as UTF-8 text.
#pragma once

#include <memory>
#include <string>

#include "lib/datasets/log_files.h"

namespace rollq::logs {

/// The most text in a line, or in a JSON object that spans lines.
constexpr std::size_t kLongestRecord = std::size_t{256} << 20;

/// A file's text, a block at a time: UTF-16 as UTF-8, no byte-order mark, and each line's end as
/// "\n". Throws InputError for what is not text.
class LogText {
 public:
  /// `on_read` gets the size of each block of the file.
  LogText(const LogFile& file, std::function<void(std::size_t)> on_read);

  const std::string& name() const { return name_; }

  /// The block that `next` will give.
  std::string_view peek() const { return ahead_; }

  /// Empty at the end. It holds until the next call.
  std::string_view next();

 private:
  void read_ahead();
  void begin(std::string& block);
  void convert(std::string& block, bool is_last);
  void unify_line_ends(std::string& block);

  std::string name_;
  ReadBytes read_;
  std::function<void(std::size_t)> on_read_;
  std::size_t block_size_;
  std::string given_;
  std::string ahead_;
  bool has_begun_ = false;
  bool follows_return_ = false;
  std::shared_ptr<void> converter_;
  /// The start of a character that the block's end split.
  std::string unconverted_;
};

}  // namespace rollq::logs
