// One element of a squashed head's action: tanh(mean + deviation * noise), with standard normal
// noise (Haarnoja et al. 2018, appendix C).
#pragma once

#include "lib/model/distribution.h"

namespace rollq {

/// A network's log deviation is kept between these.
constexpr float kMinLogStd = -20;
constexpr float kMaxLogStd = 2;

struct SquashedDraw {
  double noise = 0;
  /// In [-1, 1].
  double action = 0;
  /// The logarithm of the action's density on that range.
  double log_prob = 0;
};

/// The derivatives of a loss by the network's two numbers.
struct SquashedGrads {
  double mean = 0;
  double log_std = 0;
};

class SquashedGaussian {
 public:
  SquashedGaussian(float mean, float log_std);

  SquashedDraw draw(double noise) const;

  /// The noise that gives this action, which is strictly between -1 and 1.
  double noise_for(double action) const;

  /// With the noise held still, given the loss's derivatives by the draw's action and log_prob.
  SquashedGrads grads(const SquashedDraw& draw, double by_action, double by_log_prob) const;

 private:
  double mean_;
  double log_std_;
  double deviation_;
  bool limited_;
};

}  // namespace rollq
