#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>

#include "schema/common_generated.h"

namespace rollq {

/// Shipped files, by their hashes. Past its limit it drops those that have gone unused longest.
/// Any thread may call it.
class FileCache {
 public:
  using WithFile = std::function<void(const std::filesystem::path&)>;

  FileCache(std::filesystem::path folder, std::int64_t limit);

  /// Calls `use` with the blob's file, which it must not change. If the file is not here, first
  /// calls `download` to write it, or waits for another thread that is doing so and meanwhile
  /// calls `waiting`, which may throw.
  void lend(
      const wire::BlobRefT& blob, const WithFile& download, const WithFile& use,
      const std::function<void()>& waiting = [] {});

 private:
  struct Entry {
    /// -1 until it is here.
    std::int64_t size = -1;
    bool downloading = false;
    int users = 0;
    std::uint64_t last_use = 0;
  };

  void give_back(const std::string& hash);

  std::filesystem::path folder_;
  std::int64_t limit_;
  std::mutex mutex_;
  std::condition_variable downloaded_;
  std::map<std::string, Entry> entries_;
  /// The hashes of those that are here and that nobody is using, by their last use.
  std::map<std::uint64_t, std::string> idle_;
  std::int64_t held_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace rollq
