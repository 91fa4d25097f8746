// The recent episodes that return_mean is taken over.
#pragma once

#include <optional>

#include "lib/core/bytes.h"
#include "producer/drivers/batch.h"

namespace rollq {

/// The last 100 training episodes, in the order of batches and lanes.
class EpisodeWindow {
 public:
  static constexpr std::size_t kSize = 100;

  EpisodeWindow() = default;

  /// Throws FormatError.
  explicit EpisodeWindow(ByteView saved);

  void add(const Episodes& episodes);

  /// Empties the window, and keeps the counts of the whole run.
  void clear() {
    returns_.clear();
    lengths_.clear();
  }

  bool is_full() const { return returns_.size() == kSize; }
  std::int64_t total() const { return total_; }
  /// In the whole run, those that were truncated by a lane's move, and by a crash or hang.
  std::int64_t moved() const { return moved_; }
  std::int64_t interrupted() const { return interrupted_; }
  std::optional<double> return_mean() const;
  std::optional<double> length_mean() const;

  Bytes save() const;

 private:
  std::vector<double> returns_;
  std::vector<std::int32_t> lengths_;
  std::int64_t total_ = 0;
  std::int64_t moved_ = 0;
  std::int64_t interrupted_ = 0;
};

}  // namespace rollq
