#include "lib/export/export.h"

#include <bit>

namespace rollq {

static_assert(std::endian::native == std::endian::little, "each format takes numbers as they lie");

Shape SeatedPolicy::observation_shape() const {
  Shape shape = seat.observation.shape;
  shape.at(0) *= seat.frame_stack;
  return shape;
}

ActionScale::ActionScale(const FlatSpace& space) {
  for (std::size_t i = 0; i < space.low.size(); ++i) {
    const ActionUnits units(space.low[i], space.high[i]);
    centre.push_back(static_cast<float>(units.centre));
    reach.push_back(static_cast<float>(units.reach));
  }
}

}  // namespace rollq
