// Logs written for a test, and what the reader makes of them.
#pragma once

#include <fmt/ranges.h>

#include <fstream>

#include "lib/batch/rows.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/datasets/log_reader.h"
#include "tests/support/catch.h"

namespace rollq {

class LogFolder {
 public:
  DataSettings settings;

  std::string path(const std::string& name = "") const { return folder_.path() / name; }

  std::string put(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    std::ofstream(path(name), std::ios::binary) << text;
    return path(name);
  }

  Log read_path(const std::string& where) const {
    Log log = read_log(where, settings);
    check_rows(log.rows, log.seat);
    return log;
  }

  Log read(const std::string& name, std::string_view text) const {
    return read_path(put(name, text));
  }

  /// Why it is refused.
  std::string refusal(const std::string& name, std::string_view text) const {
    try {
      read(name, text);
    } catch (const InputError& error) {
      return error.what();
    }
    return "it was read";
  }

 private:
  TemporaryFolder folder_;
};

template <class T>
std::vector<T> values_of(const Log& log, std::string_view name) {
  const std::span<const T> values = log.rows.get<T>(name);
  return {values.begin(), values.end()};
}

inline std::string notes_of(const Log& log) {
  return fmt::format("{}", fmt::join(log.notes, "\n"));
}

inline std::string replaced(std::string text, std::string_view old, std::string_view fresh) {
  REQUIRE(text.find(old) != std::string::npos);
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size()) {
    text.replace(at, old.size(), fresh);
  }
  return text;
}

}  // namespace rollq
