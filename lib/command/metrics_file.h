// Follows the file that $ROLLQ_METRICS names, while a program appends to it or writes it anew.
#pragma once

#include <filesystem>
#include <optional>

#include "lib/command/readings.h"
#include "lib/core/clock.h"

namespace rollq {

/// Each JSON object in the file is a report: on a line of its own, over several lines, or in a
/// list.
///
/// A file that still begins with what has been read has only grown, however it was written, so a
/// program that saves its whole history each time repeats nothing. Any other is read from its
/// start.
class MetricsFileReader {
 public:
  explicit MetricsFileReader(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Reads some of what is new. False if there was nothing. While the writer is `live`, what it
  /// may not have finished is left for a later call.
  bool read(Readings& readings, bool live);

 private:
  struct Stamp {
    std::uintmax_t size = 0;
    std::filesystem::file_time_type written;

    bool operator==(const Stamp&) const = default;
  };

  /// What has been read of the file's present content.
  struct Position {
    std::int64_t offset = 0;
    /// Its first and its last bytes, by which it is recognised.
    std::string head;
    std::string tail;
    std::int64_t records = 0;
    /// Whether it ends inside a line that is being passed over.
    bool in_long_line = false;
  };

  /// What follows the position, which goes back to the start if the content is another. Empty while
  /// the writer has yet to get as far again.
  std::optional<std::string> unread(Readings& readings, bool live);
  /// Returns how many bytes of `text` it has used.
  std::size_t read_records(std::string_view text, bool is_final, Readings& readings);
  void advance(std::string_view text);
  void look_for_repeat(bool has_advanced, bool live, Readings& readings);
  void report_repeat(Readings& readings);

  std::filesystem::path path_;
  Position position_;
  Stamp stamp_;
  /// When a file of one record was first seen to have been written again, with the same content.
  std::optional<Time> repeated_;
};

}  // namespace rollq
