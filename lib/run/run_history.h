// A run folder's metrics and evaluations. The JSON lines are the record; the TensorBoard file is a
// view of them, written anew whenever it may no longer match.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "lib/core/metrics.h"
#include "lib/run/metric_file.h"

namespace rollq {

/// The methods are those of RunFolder. Nothing is read or written before the first is called.
class RunHistory {
 public:
  explicit RunHistory(const std::filesystem::path& run_folder);

  void rewind(std::int64_t update);
  void add_metrics(std::span<const MetricRow> rows);
  void add_evaluations(std::span<const MetricRow> rows);

  void flush() const;

  /// Puts rows that came late in their place for TensorBoard, which takes a step back for a
  /// restart.
  void finish();

 private:
  void add(MetricFile& file, std::string_view group, std::span<const MetricRow> rows);
  void rewrite_events();

  MetricFile metrics_;
  MetricFile evaluations_;
  std::filesystem::path events_folder_;
  /// Empty unless it holds exactly the rows of both files.
  std::filesystem::path events_;
  bool files_read_ = false;
  bool events_in_order_ = true;
};

}  // namespace rollq
