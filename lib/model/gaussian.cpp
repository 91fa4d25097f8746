// Draws a continuous action from independent Gaussians.

#include "lib/core/portable_math.h"
#include "lib/model/distribution.h"

namespace rollq {
namespace {

std::int32_t choose_gaussian(const HeadInput& in, std::span<float> action, float& log_prob) {
  for (std::size_t i = 0; i < action.size(); ++i) {
    const float noise = in.random == nullptr ? 0 : static_cast<float>(in.random->normal());
    action[i] = in.scores[i] + portable::exp(in.log_std[i]) * noise;
    log_prob -= 0.5F * noise * noise + in.log_std[i] + kHalfLogTwoPi;
  }
  return 0;
}

}  // namespace

const Distribution kGaussian{.has_log_probs = true, .has_log_std = true, .choose = choose_gaussian};

}  // namespace rollq
