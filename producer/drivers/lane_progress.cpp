#include "producer/drivers/lane_progress.h"

#include <algorithm>

namespace rollq {

std::int64_t LaneProgress::turns_behind(std::size_t lane, const std::string& worker,
                                        std::int64_t turn, std::int64_t kept) const {
  const auto reached = reached_[lane].find(worker);
  if (reached == reached_[lane].end()) return kept;
  return std::clamp<std::int64_t>(turn - 1 - reached->second, 0, kept);
}

bool LaneProgress::holds(std::size_t lane, const std::string& worker, std::int64_t turn) const {
  const auto reached = reached_[lane].find(worker);
  return reached != reached_[lane].end() && reached->second == turn - 1;
}

std::string LaneProgress::holder(std::size_t lane, std::int64_t turn) const {
  for (const auto& [worker, reached] : reached_[lane]) {
    if (reached == turn - 1) return worker;
  }
  return "";
}

void LaneProgress::forget(const std::string& worker) {
  for (auto& lane : reached_) lane.erase(worker);
}

}  // namespace rollq
