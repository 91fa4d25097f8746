#include "lib/rollout/lane_history.h"

#include "lib/core/error.h"

namespace rollq {

LaneHistory::LaneHistory(ByteView joined, std::span<const std::int64_t> sizes) {
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > std::ssize(joined)) throw FormatError("a lane's history is cut short");
    parts_.push_back(std::make_shared<const Bytes>(joined.begin(), joined.begin() + size));
    joined = joined.subspan(static_cast<std::size_t>(size));
  }
}

void LaneHistory::extend(Bytes part, std::int64_t needed) {
  if (needed < 0 || needed > size() + 1) {
    throw FormatError("damaged fragment: it needs more of its lane's history than there is");
  }
  parts_.push_back(std::make_shared<const Bytes>(std::move(part)));
  parts_.erase(parts_.begin(), parts_.end() - needed);
}

void LaneHistory::append_to(Bytes& joined, std::vector<std::int64_t>& sizes) const {
  for (const auto& part : parts_) {
    joined.insert(joined.end(), part->begin(), part->end());
    sizes.push_back(std::ssize(*part));
  }
}

}  // namespace rollq
