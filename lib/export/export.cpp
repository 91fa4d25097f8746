#include "lib/export/export.h"

#include <bit>
#include <cmath>

namespace rollq {

static_assert(std::endian::native == std::endian::little, "each format takes numbers as they lie");

Shape SeatedPolicy::observation_shape() const {
  Shape shape = seat.observation.shape;
  shape.at(0) *= seat.frame_stack;
  return shape;
}

ActionScale::ActionScale(const FlatSpace& space) {
  for (std::size_t i = 0; i < space.low.size(); ++i) {
    const double low = space.low[i];
    const double high = space.high[i];
    const bool is_bounded = std::isfinite(high - low);
    centre.push_back(is_bounded ? static_cast<float>((low + high) / 2) : 0);
    reach.push_back(is_bounded ? static_cast<float>((high - low) / 2) : 1);
  }
}

}  // namespace rollq
