// Metrics in lines of text that come a piece at a time.
#pragma once

#include <functional>
#include <memory>

#include "lib/command/readings.h"

namespace re2 {
class RE2;
}

namespace rollq {

/// A line ends in a line feed, a carriage return or both. One over 64 KiB is cut there.
class LineSplitter {
 public:
  using OnLine = std::function<void(std::string_view)>;

  /// Passes on the lines that `piece` completes, but for empty ones.
  void add(std::string_view piece, const OnLine& on_line);

 private:
  std::string open_;
};

/// Finds metrics by a regular expression. Each named group is one, and a group named `step` gives
/// their step. Without names, the first group or else the whole match is `unnamed`.
class PatternReader {
 public:
  /// Throws InputError, saying what is wrong with the pattern.
  PatternReader(const std::string& pattern, const std::string& unnamed);

  void read(std::string_view line, Readings& readings) const;

 private:
  std::shared_ptr<const re2::RE2> expression_;
  /// By group.
  std::vector<std::string> names_;
};

/// The numbers of one JSON object, with dots between nested names. `step` gives their step.
void read_json_metrics(std::string_view record, Readings& readings);

}  // namespace rollq
