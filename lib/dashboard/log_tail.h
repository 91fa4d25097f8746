// The last lines of a job's log or of a program's output.
#pragma once

#include <array>
#include <deque>

#include "lib/broker/status_json.h"

namespace rollq {

class LogTail {
 public:
  static constexpr std::size_t kMaxLines = 1000;
  static constexpr std::size_t kLongestLine = 4000;

  /// `time` is seconds since 1970, or 0 if it is not known.
  void add_line(double time, std::string_view text);

  /// Any piece of a program's stream. As on a terminal, a carriage return starts its line anew.
  void add_output(std::string_view piece, bool is_stderr);

  /// `lines`: [{time, text, stderr}]; `earlier`: how many were dropped.
  Json json() const;

 private:
  struct Line {
    double time = 0;
    std::string text;
    bool is_stderr = false;
  };

  struct OpenLine {
    std::string text;
    bool has_returned = false;
  };

  void keep(Line line);

  std::deque<Line> lines_;
  std::int64_t earlier_ = 0;
  /// The unfinished lines of stdout and of stderr.
  std::array<OpenLine, 2> open_;
};

}  // namespace rollq
