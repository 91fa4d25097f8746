// A file of JSON lines, one for each update.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "lib/core/metrics.h"

namespace rollq {

/// With its line break.
std::string metric_line(const MetricRow& row);

/// Lines that are not rows, such as a person's notes, are kept and otherwise ignored.
class MetricFile {
 public:
  /// Reads nothing yet: `keep_through` comes before the first `add`.
  explicit MetricFile(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Drops the rows of later updates and a half-written last line.
  void keep_through(std::int64_t update);

  /// Appends those of `rows` whose updates the file lacks, and returns them.
  std::vector<MetricRow> add(std::span<const MetricRow> rows);

  /// The highest update in the file, or 0.
  std::int64_t last_update() const { return spans_.empty() ? 0 : spans_.rbegin()->second; }

  /// Visits the file's rows in the order of their updates.
  void for_each_row(const std::function<void(const MetricRow&)>& visit) const;

 private:
  bool has(std::int64_t update) const;
  void note(std::int64_t update);

  std::filesystem::path path_;
  /// First and last of each run of consecutive updates, so that a long job's memory stays flat.
  std::map<std::int64_t, std::int64_t> spans_;
};

}  // namespace rollq
