#include "lib/dashboard/log_tail.h"

#include "lib/core/text.h"

namespace rollq {

void LogTail::keep(Line line) {
  line.text = shortened(line.text, kLongestLine);
  lines_.push_back(std::move(line));
  if (lines_.size() <= kMaxLines) return;
  lines_.pop_front();
  ++earlier_;
}

void LogTail::add_line(double time, std::string_view text) { keep({time, std::string(text)}); }

void LogTail::add_output(std::string_view piece, bool is_stderr) {
  OpenLine& open = open_.at(is_stderr ? 1 : 0);
  for (const char letter : piece) {
    if (letter == '\n') {
      keep({0, std::exchange(open, {}).text, is_stderr});
    } else if (letter == '\r') {
      open.has_returned = true;
    } else {
      if (open.has_returned) open = {};
      if (open.text.size() <= kLongestLine) open.text += letter;
    }
  }
}

Json LogTail::json() const {
  Json json;
  Json& listed = json["lines"] = Json::array();
  const auto list = [&](const Line& line) {
    Json& entry = listed.emplace_back();
    entry["time"] = line.time;
    entry["text"] = line.text;
    entry["stderr"] = line.is_stderr;
  };
  for (const Line& line : lines_) list(line);
  for (const bool is_stderr : {false, true}) {
    const std::string& text = open_.at(is_stderr ? 1 : 0).text;
    if (!text.empty()) list({0, shortened(text, kLongestLine), is_stderr});
  }
  json["earlier"] = earlier_;
  return json;
}

}  // namespace rollq
