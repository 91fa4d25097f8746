#include "lib/broker/unfinished.h"

#include <algorithm>

namespace rollq {
namespace {

constexpr std::size_t kMaxUploadsRemembered = 16'384;
constexpr std::size_t kMaxDownloadsKept = 8;

}  // namespace

bool UnfinishedTransfers::begin_upload(const std::string& blob) {
  const std::lock_guard lock(mutex_);
  // To forget an upload costs only that its parts are sent again.
  if (begun_.size() == kMaxUploadsRemembered) begun_.clear();
  return !begun_.insert(std::hash<std::string>()(blob)).second;
}

void UnfinishedTransfers::keep(const std::string& blob, PartialDownload download, Time now) {
  const std::lock_guard lock(mutex_);
  downloads_[blob] = {now, std::move(download)};
  if (downloads_.size() <= kMaxDownloadsKept) return;
  downloads_.erase(
      std::ranges::min_element(downloads_, {}, [](const auto& kept) { return kept.second.first; }));
}

PartialDownload UnfinishedTransfers::take(const std::string& blob) {
  const std::lock_guard lock(mutex_);
  auto kept = downloads_.extract(blob);
  return kept ? std::move(kept.mapped().second) : PartialDownload();
}

void UnfinishedTransfers::forget_before(Time time) {
  const std::lock_guard lock(mutex_);
  std::erase_if(downloads_, [&](const auto& kept) { return kept.second.first < time; });
}

}  // namespace rollq
