// The shipped files that a worker has fetched.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "lib/core/bytes.h"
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
  /// calls `waiting`, which may throw. A download that throws UnavailableError leaves what it wrote
  /// for the next one.
  void lend(
      const wire::BlobRefT& blob, const WithFile& download, const WithFile& use,
      const std::function<void()>& waiting = [] {});

  using Store = std::function<void(const wire::BlobRefT&, ByteView)>;
  using DownloadAll = std::function<void(std::span<const wire::BlobRefT>, const Store&)>;

  /// Has `download` store, in one go and in order, those of `blobs` that are neither here nor on
  /// their way, as far as they fit. That spares each a round trip when it is lent.
  void fill(std::span<const wire::BlobRefT> blobs, const DownloadAll& download);

 private:
  struct Entry {
    /// On the disk.
    std::int64_t size = 0;
    bool is_whole = false;
    bool downloading = false;
    int users = 0;
    std::uint64_t last_use = 0;
  };

  /// Counts one more user. True if that user must download it.
  bool take(const std::string& hash);
  /// `size` is empty if the download has failed.
  void end_download(const std::string& hash, std::optional<std::int64_t> size);
  void give_back(const std::string& hash);

  std::filesystem::path folder_;
  std::int64_t limit_;
  std::mutex mutex_;
  std::condition_variable downloaded_;
  std::map<std::string, Entry> entries_;
  /// The hashes of those that nobody is using, by their last use.
  std::map<std::uint64_t, std::string> idle_;
  std::int64_t held_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace rollq
