// Acts with tanh of the outputs, and explores by adding Gaussian noise (Lillicrap et al. 2016).
#include <algorithm>

#include "lib/core/portable_math.h"
#include "lib/model/distribution.h"

namespace rollq {
namespace {

/// The log-probability is the density of the action before it is clipped.
std::int32_t choose_deterministic(const HeadInput& in, std::span<float> action, float& log_prob) {
  const bool explores = in.random != nullptr && in.exploration > 0;
  const bool is_uniform = explores && in.random->uniform() < in.exploration;
  double own = 0;
  for (std::size_t i = 0; i < action.size(); ++i) {
    const double mean = portable::tanh(in.scores[i]);
    const double deviation = portable::exp(in.log_std[i]);
    double noise = 0;
    if (in.random != nullptr) {
      noise = is_uniform ? (in.random->uniform(-1, 1) - mean) / deviation : in.random->normal();
    }
    action[i] = static_cast<float>(std::clamp(mean + deviation * noise, -1.0, 1.0));
    // The last term is 0, but lets a mean that is NaN show.
    own -= 0.5 * noise * noise + in.log_std[i] + kHalfLogTwoPi + 0 * mean;
  }
  log_prob +=
      static_cast<float>(explores ? mixed_with_uniform(own, in.exploration, action.size()) : own);
  return 0;
}

}  // namespace

const Distribution kDeterministic{.description = ", deterministic",
                                  .has_log_std = true,
                                  .has_target = true,
                                  .is_tanh = true,
                                  .choose = choose_deterministic};

}  // namespace rollq
