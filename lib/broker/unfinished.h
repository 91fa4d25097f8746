// What a process remembers of its blobs' transfers, so that a next try goes on where one was cut.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <unordered_set>

#include "lib/core/bytes.h"
#include "lib/core/clock.h"

namespace rollq {

struct PartialDownload {
  std::size_t parts = 0;
  /// The size of the first part, or 0 until it has come.
  std::size_t part_size = 0;
  std::size_t size = 0;
  /// Empty if the parts go to a file.
  Bytes content;
};

/// Any thread may call it. A blob's name includes its owner.
class UnfinishedTransfers {
 public:
  /// Whether an upload of it has begun before, so that the broker may have some of its parts.
  bool begin_upload(const std::string& blob);

  void keep(const std::string& blob, PartialDownload download, Time now);

  /// One without parts if none was kept.
  PartialDownload take(const std::string& blob);

  void forget_before(Time time);

 private:
  std::mutex mutex_;
  std::unordered_set<std::size_t> begun_;
  std::map<std::string, std::pair<Time, PartialDownload>> downloads_;
};

}  // namespace rollq
