#include "lib/model/squashed.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/core/portable_math.h"

namespace rollq {
namespace {

std::int32_t choose_squashed(const HeadInput& in, std::span<float> action, float& log_prob) {
  const bool explores = in.random != nullptr && in.exploration > 0;
  const bool is_uniform = explores && in.random->uniform() < in.exploration;
  double own = 0;
  for (std::size_t i = 0; i < action.size(); ++i) {
    const SquashedGaussian gaussian(in.scores[i], in.scores[action.size() + i]);
    double noise = 0;
    if (in.random != nullptr) {
      noise = is_uniform ? gaussian.noise_for(in.random->uniform(-1, 1)) : in.random->normal();
    }
    const SquashedDraw draw = gaussian.draw(noise);
    action[i] = static_cast<float>(draw.action);
    own += draw.log_prob;
  }
  log_prob +=
      static_cast<float>(explores ? mixed_with_uniform(own, in.exploration, action.size()) : own);
  return 0;
}

}  // namespace

const Distribution kSquashed{
    .description = ", squashed", .is_tanh = true, .scores_each = 2, .choose = choose_squashed};

double mixed_with_uniform(double log_prob, double exploration, std::size_t size) {
  const double own = portable::log1p(-exploration) + log_prob;
  const double uniform = portable::log(exploration) - static_cast<double>(size) * std::numbers::ln2;
  return std::max(own, uniform) + portable::log1p(portable::exp(-std::abs(own - uniform)));
}

SquashedGaussian::SquashedGaussian(float mean, float log_std)
    : mean_(mean),
      log_std_(std::clamp(log_std, kMinLogStd, kMaxLogStd)),
      deviation_(portable::exp(log_std_)),
      limited_(log_std < kMinLogStd || log_std > kMaxLogStd) {}

SquashedDraw SquashedGaussian::draw(double noise) const {
  const double raw = mean_ + deviation_ * noise;
  // log(1 - tanh^2), in a form that stays finite where tanh rounds to 1.
  const double log_stretch =
      2 * (std::numbers::ln2 - std::abs(raw) - portable::log1p(portable::exp(-2 * std::abs(raw))));
  return {.noise = noise,
          .action = portable::tanh(raw),
          .log_prob = -0.5 * noise * noise - log_std_ - kHalfLogTwoPi - log_stretch};
}

double SquashedGaussian::noise_for(double action) const {
  return (portable::atanh(action) - mean_) / deviation_;
}

SquashedGrads SquashedGaussian::grads(const SquashedDraw& draw, double by_action,
                                      double by_log_prob) const {
  const double by_raw = by_action * (1 - draw.action * draw.action) + by_log_prob * 2 * draw.action;
  return {.mean = by_raw, .log_std = limited_ ? 0 : by_raw * deviation_ * draw.noise - by_log_prob};
}

}  // namespace rollq
