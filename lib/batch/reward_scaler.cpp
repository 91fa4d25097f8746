#include "lib/batch/reward_scaler.h"

#include <algorithm>

#include "lib/batch/rows.h"

namespace rollq {

std::vector<float> RewardScaler::scale(const Columns& rows, std::span<const RowSegment> segments) {
  constexpr double kLimit = 10;
  const auto raw = rows.get<float>(row::kReward);
  std::vector<float> rewards(raw.begin(), raw.end());
  for (float& reward : rewards) reward = static_cast<float>(reward * settings_.reward_scale);
  if (!settings_.normalize_rewards) return rewards;

  sums_.add(running_sums(rows, segments, rewards));
  const double factor = sums_.inverse_deviation(0);
  for (float& reward : rewards) {
    reward = static_cast<float>(std::clamp(reward * factor, -kLimit, kLimit));
  }
  return rewards;
}

std::vector<float> RewardScaler::running_sums(const Columns& rows,
                                              std::span<const RowSegment> segments,
                                              std::span<const float> rewards) {
  const auto episodes = rows.get<std::int64_t>(row::kEpisode);
  const auto agents = rows.get<std::int32_t>(row::kAgent);
  std::vector<float> sums(rewards.size());
  for (const auto& [begin, end, ending] : segments) {
    const std::pair key(episodes[begin], agents[begin]);
    const auto earlier = open_sums_.extract(key);
    double sum = earlier.empty() ? 0 : earlier.mapped();
    for (std::size_t t = begin; t < end; ++t) {
      sum = settings_.gamma * sum + rewards[t];
      sums[t] = static_cast<float>(sum);
    }
    if (ending == SegmentEnd::cut) open_sums_.emplace(key, sum);
  }
  return sums;
}

Columns RewardScaler::save() const {
  Columns state = sums_.save();
  const Shape shape{std::ssize(open_sums_)};
  auto episode = state.add<std::int64_t>("open_episode", shape).begin();
  auto agent = state.add<std::int32_t>("open_agent", shape).begin();
  auto sum = state.add<double>("open_sum", shape).begin();
  for (const auto& [key, value] : open_sums_) {
    *episode++ = key.first;
    *agent++ = key.second;
    *sum++ = value;
  }
  return state;
}

void RewardScaler::load(const Columns& state) {
  sums_.load(state);
  const auto episodes = state.get<std::int64_t>("open_episode");
  const auto agents = state.get<std::int32_t>("open_agent", {std::ssize(episodes)});
  const auto sums = state.get<double>("open_sum", {std::ssize(episodes)});
  open_sums_.clear();
  for (std::size_t i = 0; i < episodes.size(); ++i) open_sums_[{episodes[i], agents[i]}] = sums[i];
}

}  // namespace rollq
