#include "lib/command/metrics_file.h"

#include <utility>

#include "lib/command/output_metrics.h"
#include "lib/core/error.h"
#include "lib/core/file_streams.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestRecord = std::size_t{64} << 10;
constexpr std::size_t kHeadBytes = 4096;
constexpr std::size_t kNotFinished = std::string_view::npos;
/// A write changes a file's time before its size, so for a moment an append looks like a repeat.
constexpr auto kWriteTime = std::chrono::milliseconds(25);

/// Past blanks, a list's punctuation, a byte order mark, and the zeros that a writer leaves when it
/// truncates its file and does not seek.
std::size_t start_of_record(std::string_view text, std::size_t from) {
  using std::string_view_literals::operator""sv;
  return std::min(text.find_first_not_of(" \t\r\n[],\xEF\xBB\xBF\0"sv, from), text.size());
}

/// The size of the object that `text` starts with. If it starts with anything else, or with an
/// object that is broken off, the size of its first line.
std::size_t size_of_record(std::string_view text) {
  const std::size_t line = text.find_first_of("\r\n");
  if (!text.starts_with('{')) return line;
  int depth = 0;
  bool in_string = false;
  char before = ':';
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string) {
      if (letter == '\n') return line;
      in_string = letter != '"';
      at += letter == '\\' ? 1 : 0;
    } else if (letter == '{') {
      if (!holds(std::string_view(":,["), before)) return line;
      ++depth;
    } else if (letter == '}' && --depth == 0) {
      return at + 1;
    } else {
      in_string = letter == '"';
    }
    if (!holds(std::string_view(" \t\r\n"), letter)) before = letter;
  }
  return kNotFinished;
}

}  // namespace

bool MetricsFileReader::read(Readings& readings, bool live) {
  const std::optional<std::string> text = unread(readings, live);
  if (!text) return false;
  const bool is_final = !live && text->size() < 2 * kLongestRecord;
  const std::size_t used = read_records(*text, is_final, readings);
  advance(std::string_view(*text).substr(0, used));
  look_for_repeat(used > 0, live, readings);
  return used > 0;
}

std::optional<std::string> MetricsFileReader::unread(Readings& readings, bool live) {
  const std::string& tail = position_.tail;
  std::error_code missing;
  if (std::filesystem::file_size(path_, missing) == 0 || missing) return std::nullopt;
  std::string head;
  std::string text;
  try {
    const InputFile file(path_);
    head = text_of(file.read_at(0, position_.head.size()));
    // One read takes both the tail and what follows it, so that they are of the same content.
    text = text_of(
        file.read_at(position_.offset - std::ssize(tail), tail.size() + 2 * kLongestRecord));
  } catch (const InputError& error) {
    if (!live) readings.unreadable(readings.scored(), error.what());
    return std::nullopt;
  }
  if (head == position_.head && text.starts_with(tail)) return text.substr(tail.size());
  if (live && position_.head.starts_with(head) && tail.starts_with(text)) return std::nullopt;
  if (repeated_) report_repeat(readings);
  position_ = {};
  return unread(readings, live);
}

std::size_t MetricsFileReader::read_records(std::string_view text, bool is_final,
                                            Readings& readings) {
  std::size_t used = 0;
  while (used < text.size()) {
    if (position_.in_long_line) {
      used = std::min(text.find('\n', used), text.size());
      position_.in_long_line = used == text.size();
      continue;
    }
    // What follows the last record is left unread, since a list that grows changes there.
    const std::size_t start = start_of_record(text, used);
    if (start - used >= kLongestRecord) return start;
    if (start == text.size()) break;
    const std::string_view rest = text.substr(start, kLongestRecord);
    std::size_t size = size_of_record(rest);
    if (size == kNotFinished) {
      if (!is_final && rest.size() < kLongestRecord) break;
      size = std::min(rest.find('\n'), rest.size());
      position_.in_long_line = size == kLongestRecord;
    }
    read_json_metrics(rest.substr(0, size), readings);
    ++position_.records;
    used = start + size;
  }
  return used;
}

void MetricsFileReader::advance(std::string_view text) {
  position_.offset += std::ssize(text);
  position_.head += text.substr(0, kHeadBytes - position_.head.size());
  std::string& tail = position_.tail += text;
  tail.erase(0, tail.size() - std::min(tail.size(), kLongestRecord));
}

/// Only the file's time shows that a program has written the same report again.
void MetricsFileReader::look_for_repeat(bool has_advanced, bool live, Readings& readings) {
  std::error_code gone;
  const Stamp now{std::filesystem::file_size(path_, gone),
                  std::filesystem::last_write_time(path_, gone)};
  const Stamp before = std::exchange(stamp_, now);
  if (has_advanced || position_.records != 1 || now.size != before.size) {
    repeated_.reset();
    return;
  }
  if (repeated_ && (now != before || Clock::now() - *repeated_ >= kWriteTime)) {
    report_repeat(readings);
  }
  if (now != before) repeated_ = Clock::now();
  if (repeated_ && !live) report_repeat(readings);
}

void MetricsFileReader::report_repeat(Readings& readings) {
  repeated_.reset();
  const std::string_view read = position_.tail;
  read_json_metrics(read.substr(start_of_record(read, 0)), readings);
}

}  // namespace rollq
