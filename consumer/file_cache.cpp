#include "consumer/file_cache.h"

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {

FileCache::FileCache(std::filesystem::path folder, std::int64_t limit)
    : folder_(std::move(folder)), limit_(limit) {}

void FileCache::lend(const wire::BlobRefT& blob, const WithFile& download, const WithFile& use,
                     const std::function<void()>& waiting) {
  if (!is_word(blob.hash)) throw FormatError("damaged reference to a blob: it needs a SHA-256");
  constexpr auto kWaitPeriod = std::chrono::milliseconds(100);
  const std::filesystem::path file = folder_ / blob.hash;
  std::unique_lock lock(mutex_);
  while (
      !downloaded_.wait_for(lock, kWaitPeriod, [&] { return !entries_[blob.hash].downloading; })) {
    lock.unlock();
    waiting();
    lock.lock();
  }
  Entry& entry = entries_[blob.hash];
  ++entry.users;
  idle_.erase(entry.last_use);
  // Something that tidies temporary folders may have taken it.
  const bool is_here = entry.size >= 0 && std::filesystem::exists(file);
  entry.downloading = !is_here;
  if (!is_here) held_ -= std::max<std::int64_t>(std::exchange(entry.size, -1), 0);
  lock.unlock();

  const auto end_download = [&](std::int64_t size) {
    const std::lock_guard ending(mutex_);
    entry.size = size;
    held_ += std::max<std::int64_t>(size, 0);
    entry.downloading = false;
    downloaded_.notify_all();
  };
  bool downloading = !is_here;
  try {
    if (downloading) {
      std::filesystem::create_directories(folder_);
      download(file);
      downloading = false;
      end_download(blob.size);
    }
    use(file);
  } catch (...) {
    if (downloading) end_download(-1);
    give_back(blob.hash);
    throw;
  }
  give_back(blob.hash);
}

void FileCache::give_back(const std::string& hash) {
  const std::lock_guard lock(mutex_);
  const auto drop = [&](const std::string& dropped) {
    std::error_code ignored;
    std::filesystem::remove(folder_ / dropped, ignored);
    held_ -= std::max<std::int64_t>(entries_.extract(dropped).mapped().size, 0);
  };
  Entry& entry = entries_.at(hash);
  if (--entry.users > 0) return;
  if (entry.size < 0 || entry.size > limit_) return drop(hash);
  entry.last_use = ++uses_;
  idle_[entry.last_use] = hash;
  while (held_ > limit_ && !idle_.empty()) drop(idle_.extract(idle_.begin()).mapped());
}

}  // namespace rollq
