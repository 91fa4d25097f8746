#include "lib/core/log.h"

#include <fmt/ranges.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <sstream>
#include <utility>
#include <vector>

#include "lib/core/text.h"

namespace rollq {

void start_log(const std::string& speaker) {
  auto logger =
      std::make_shared<spdlog::logger>(speaker, std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern(speaker.empty() ? "%T %v" : "%T %n: %v");
  spdlog::set_default_logger(std::move(logger));
}

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines(1);
  for (const char letter : text.substr(0, text.find_last_not_of("\r\n") + 1)) {
    if (letter != '\n') {
      lines.back() += letter == '\t' ? std::string_view("    ") : std::string_view(&letter, 1);
      continue;
    }
    if (lines.back().ends_with('\r')) lines.back().pop_back();
    lines.emplace_back();
  }
  for (std::string& line : lines) line = printable(line);
  const bool is_indented = std::all_of(lines.begin() + 1, lines.end(), [](const std::string& line) {
    return line.starts_with("  ");
  });
  return fmt::format("{}", fmt::join(lines, is_indented ? "\n" : "\n  "));
}

std::string first_and_last_line(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  const std::size_t first = text.find('\n');
  if (first == std::string_view::npos) return std::string(text);
  return fmt::format("{} ... {}", text.substr(0, first), text.substr(text.rfind('\n') + 1));
}

void say_line(std::string_view line) { spdlog::info("{}", printable_lines(line)); }

std::string gist_of(const std::string& line) {
  // A word that starts with a digit is an amount, as is a setting's value. Names keep their digits.
  std::string gist;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (std::isdigit(static_cast<unsigned char>(word.front())) == 0)
      gist += word.substr(0, word.find('='));
  }
  return gist;
}

void Reminder::say(const std::string& line) {
  const Time now = Clock::now();
  std::erase_if(said_, [&](const auto& entry) { return now - entry.second >= period_; });
  if (said_.try_emplace(gist_of(line), now).second) say_line(line);
}

bool Reminder::clear() { return !std::exchange(said_, {}).empty(); }

}  // namespace rollq
