#include "lib/ope/q_scales.h"

#include <cmath>

#include "lib/batch/rows.h"
#include "lib/core/statistics.h"

namespace rollq {
namespace {

/// A policy's returns may differ where the logged ones are all alike.
constexpr double kMinUnitShare = 0.1;

}  // namespace

QScales::QScales(const LoggedEpisodes& episodes, double gamma)
    : episodes_(episodes), steps_left_(episodes.horizon() + 1) {
  for (std::size_t t = episodes.horizon(); t-- > 0;) {
    steps_left_[t] = 1 + gamma * steps_left_[t + 1];
  }
  if (!episodes.log().seat.observation.is_image()) measure_observations();
  measure_returns(gamma);
}

void QScales::measure_observations() {
  std::vector<float> seen(episodes_.inputs());
  std::vector<double> means(seen.size());
  std::vector<double> squares(seen.size());
  double count = 0;
  for (std::size_t episode = 0; episode < episodes_.spans().size(); ++episode) {
    for (std::size_t t = 0; t < episodes_.spans()[episode].length(); ++t) {
      episodes_.observe(episode, t, std::span(seen));
      const double share = 1 / ++count;
      for (std::size_t i = 0; i < seen.size(); ++i) {
        const double distance = seen[i] - means[i];
        means[i] += share * distance;
        squares[i] += distance * (seen[i] - means[i]);
      }
    }
  }
  for (std::size_t i = 0; i < seen.size(); ++i) {
    const auto scale = static_cast<float>(std::sqrt(count / squares[i]));
    filter_.mean.push_back(static_cast<float>(means[i]));
    filter_.scale.push_back(std::isfinite(scale) ? scale : 0);
  }
}

void QScales::measure_returns(double gamma) {
  const auto rewards = episodes_.log().rows.get<float>(row::kReward);
  std::vector<double> returns;
  for (const auto& [begin, end] : episodes_.spans()) {
    double sum = 0;
    for (std::size_t row = end; row-- > begin;) {
      returns.push_back(sum = rewards[row] + gamma * sum);
      least_reward_ = std::min<double>(least_reward_, rewards[row]);
      most_reward_ = std::max<double>(most_reward_, rewards[row]);
    }
  }
  origin_ = mean_of(returns);
  const double spread = std::max(deviation_of(returns), kMinUnitShare * std::abs(origin_));
  if (spread > 0) unit_ = spread;
}

void QScales::write_inputs(std::size_t episode, std::size_t t, std::span<float> inputs) const {
  const std::span<float> seen = inputs.first(inputs.size() - kClockInputs);
  episodes_.observe(episode, t, seen);
  filter_.apply(seen, seen);
  const auto centred = [](double share) { return static_cast<float>(4 * share - 2); };
  inputs[seen.size()] = centred(static_cast<double>(t) / static_cast<double>(episodes_.horizon()));
  inputs[seen.size() + 1] = centred(steps_left_[t] / steps_left_[0]);
}

}  // namespace rollq
