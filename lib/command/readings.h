// What the readers of a program's output, metrics file and event files have found.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "lib/core/text.h"

namespace rollq {

/// The metrics that a program has reported and that are yet to be sent, and what was amiss in them.
class Readings {
 public:
  struct Value {
    std::string name;
    /// -1 where the program gave none.
    std::int64_t step = -1;
    double value = 0;
  };

  /// `scored` is the metric by which a study scores the program; empty for none.
  explicit Readings(std::string scored = "") : scored_(std::move(scored)) {}

  const std::string& scored() const { return scored_; }

  void add(std::string_view name, std::int64_t step, double value) {
    constexpr std::size_t kLongestName = 200;
    values.push_back({shortened(name, kLongestName), step, value});
    ++count_;
  }

  /// Past the first few of an attempt, notes are dropped, and a last one says so.
  void note(std::string_view text) {
    constexpr int kMaxNotes = 10;
    if (++notes_made_ <= kMaxNotes) notes.push_back(shortened(text, kLongestNote));
    if (notes_made_ == kMaxNotes + 1) notes.emplace_back("more notes like these are left out");
  }

  /// Reports of `name` have been lost. That is a note, unless the score would then be wrong.
  void unreadable(std::string_view name, std::string_view why) {
    if (scored_.empty() || name != scored_) return note(why);
    if (!std::exchange(has_failed_, true)) error = shortened(why, kLongestNote);
  }

  /// The number of all values so far.
  std::int64_t count() const { return count_; }

  std::deque<Value> values;
  std::vector<std::string> notes;

  /// Why the program cannot be scored. It is set only once.
  std::string error;

 private:
  static constexpr std::size_t kLongestNote = 500;

  std::string scored_;
  bool has_failed_ = false;
  std::int64_t count_ = 0;
  std::int64_t notes_made_ = 0;
};

}  // namespace rollq
