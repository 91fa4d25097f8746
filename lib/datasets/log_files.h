// The files that a path, folder or glob stands for, with those inside zip archives. A Minari data
// set counts as one file.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lib/job/data_settings.h"

namespace rollq::logs {

/// Fills as much of its argument as is left, and returns how much that was. Throws InputError.
using ReadBytes = std::function<std::size_t(std::span<char>)>;

struct LogFile {
  /// Its path, or "ARCHIVE/ENTRY".
  std::string name;
  std::int64_t size = 0;
  std::function<ReadBytes()> open;
  /// The module of python/rollq_datasets that reads it, which takes its name. Empty for text.
  std::string reader;
  /// True if the path also stands for a log of text, beside which any arrays may lie.
  bool is_beside_text = false;
};

/// In the order of their names. Adds a note if any that might be a log is left out. Throws
/// InputError if there is none.
std::vector<LogFile> log_files(const std::string& path, const DataSettings& settings,
                               std::vector<std::string>& notes);

/// In lower case, with its point.
std::string extension_of(const std::string& name);

}  // namespace rollq::logs
