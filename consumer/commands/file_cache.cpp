#include "consumer/commands/file_cache.h"

#include "lib/core/error.h"
#include "lib/core/file_streams.h"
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
  bool downloading = take(blob.hash);
  lock.unlock();

  try {
    if (downloading) {
      std::filesystem::create_directories(folder_);
      download(file);
      downloading = false;
      end_download(blob.hash, blob.size);
    }
    use(file);
  } catch (const UnavailableError&) {
    if (downloading) end_download(blob.hash, std::nullopt);
    give_back(blob.hash);
    throw;
  } catch (...) {
    // Only a cut is worth going on from, and part of a file must not keep a disk full.
    std::error_code ignored;
    if (downloading) std::filesystem::remove(file, ignored);
    if (downloading) end_download(blob.hash, std::nullopt);
    give_back(blob.hash);
    throw;
  }
  give_back(blob.hash);
}

void FileCache::fill(std::span<const wire::BlobRefT> blobs, const DownloadAll& download) {
  std::vector<wire::BlobRefT> wanted;
  std::unique_lock lock(mutex_);
  for (std::int64_t room = limit_ / 2; const wire::BlobRefT& blob : blobs) {
    if (!is_word(blob.hash) || blob.size < 0 || blob.size > room) continue;
    const Entry& entry = entries_[blob.hash];
    if (entry.is_whole || entry.downloading) continue;
    take(blob.hash);
    wanted.push_back(blob);
    room -= blob.size;
  }
  lock.unlock();
  if (wanted.empty()) return;

  std::size_t stored = 0;
  const auto end_next = [&](std::optional<std::int64_t> size) {
    end_download(wanted[stored].hash, size);
    give_back(wanted[stored++].hash);
  };
  try {
    std::filesystem::create_directories(folder_);
    download(wanted, [&](const wire::BlobRefT& blob, ByteView content) {
      OutputFile(folder_ / blob.hash).write(content);
      end_next(blob.size);
    });
  } catch (...) {
    while (stored < wanted.size()) end_next(std::nullopt);
    throw;
  }
}

bool FileCache::take(const std::string& hash) {
  Entry& entry = entries_[hash];
  ++entry.users;
  idle_.erase(entry.last_use);
  // Something that tidies temporary folders may have removed or emptied it.
  std::error_code missing;
  if (entry.is_whole &&
      std::cmp_not_equal(std::filesystem::file_size(folder_ / hash, missing), entry.size)) {
    std::filesystem::remove(folder_ / hash, missing);
    entry.is_whole = false;
  }
  entry.downloading = !entry.is_whole;
  return entry.downloading;
}

void FileCache::end_download(const std::string& hash, std::optional<std::int64_t> size) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(hash);
  entry.is_whole = size.has_value();
  if (!size) {
    std::error_code missing;
    const std::uintmax_t written = std::filesystem::file_size(folder_ / hash, missing);
    size = missing ? 0 : static_cast<std::int64_t>(written);
  }
  held_ += *size - std::exchange(entry.size, *size);
  entry.downloading = false;
  downloaded_.notify_all();
}

void FileCache::give_back(const std::string& hash) {
  const std::lock_guard lock(mutex_);
  const auto drop = [&](const std::string& dropped) {
    std::error_code ignored;
    std::filesystem::remove(folder_ / dropped, ignored);
    held_ -= entries_.extract(dropped).mapped().size;
  };
  Entry& entry = entries_.at(hash);
  if (--entry.users > 0) return;
  if ((entry.size == 0 && !entry.is_whole) || entry.size > limit_) return drop(hash);
  entry.last_use = ++uses_;
  idle_[entry.last_use] = hash;
  while (held_ > limit_ && !idle_.empty()) drop(idle_.extract(idle_.begin()).mapped());
}

}  // namespace rollq
