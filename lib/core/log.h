// What a program says to the person who runs it, on standard error.
#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <string_view>

#include "lib/core/clock.h"

namespace rollq {

/// Each line starts with the time and `speaker`, if there is one.
void start_log(const std::string& speaker);

/// For a terminal, with its line breaks, as a traceback needs them. Other control characters are
/// shown, not obeyed. The lines after the first are indented, so that none can pass for a message.
std::string printable_lines(std::string_view text);

/// For a place that has room for one line: the first and the last, which in a traceback is the
/// cause.
std::string first_and_last_line(std::string_view text);

/// Says it as printable_lines has it.
void say_line(std::string_view line);

template <class... Arguments>
void say(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  say_line(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// The result is the same for two lines that differ only in their amounts.
std::string gist_of(const std::string& line);

/// For a state that lasts, so that it is neither silent nor a flood. One thread uses it at a time.
class Reminder {
 public:
  explicit Reminder(Duration period) : period_(period) {}

  /// Says `line` unless one with the same gist was said within the period.
  void say(const std::string& line);

  /// The state is over. Returns whether anything had been said.
  bool clear();

 private:
  Duration period_;
  std::map<std::string, Time> said_;
};

}  // namespace rollq
