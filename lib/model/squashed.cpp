#include "lib/model/squashed.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rollq {

SquashedGaussian::SquashedGaussian(float mean, float log_std)
    : mean_(mean),
      log_std_(std::clamp(log_std, kMinLogStd, kMaxLogStd)),
      deviation_(std::exp(log_std_)),
      limited_(log_std < kMinLogStd || log_std > kMaxLogStd) {}

SquashedDraw SquashedGaussian::draw(double noise) const {
  const double raw = mean_ + deviation_ * noise;
  // log(1 - tanh^2), in a form that stays finite where tanh rounds to 1.
  const double log_stretch =
      2 * (std::numbers::ln2 - std::abs(raw) - std::log1p(std::exp(-2 * std::abs(raw))));
  return {.noise = noise,
          .action = std::tanh(raw),
          .log_prob = -0.5 * noise * noise - log_std_ - kHalfLogTwoPi - log_stretch};
}

double SquashedGaussian::noise_for(double action) const {
  return (std::atanh(action) - mean_) / deviation_;
}

SquashedGrads SquashedGaussian::grads(const SquashedDraw& draw, double by_action,
                                      double by_log_prob) const {
  const double by_raw = by_action * (1 - draw.action * draw.action) + by_log_prob * 2 * draw.action;
  return {.mean = by_raw, .log_std = limited_ ? 0 : by_raw * deviation_ * draw.noise - by_log_prob};
}

}  // namespace rollq
