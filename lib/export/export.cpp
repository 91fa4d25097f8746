#include "lib/export/export.h"

#include <bit>

namespace rollq {

static_assert(std::endian::native == std::endian::little, "each format takes numbers as they lie");

Shape SeatedPolicy::observation_shape() const {
  Shape shape = seat.observation.shape;
  shape.at(0) *= seat.frame_stack;
  return shape;
}

ObservationFilter filter_of_members(const Policy& policy,
                                    const std::function<bool(const MemberSpec&)>& is_chosen) {
  const ObservationFilter& whole = policy.filter;
  const InputSpec& input = policy.model.input();
  if (whole.mean.empty() || input.members.empty()) return whole;
  ObservationFilter part{.limit = whole.limit};
  for (std::size_t first = 0; first < whole.mean.size();) {
    for (const MemberSpec& member : input.members) {
      const std::size_t end = first + member.size();
      for (std::size_t i = first; i < end && is_chosen(member); ++i) {
        part.mean.push_back(whole.mean[i]);
        part.scale.push_back(whole.scale[i]);
      }
      first = end;
    }
  }
  return part;
}

std::int64_t plain_inputs(const InputSpec& input) {
  std::int64_t size = input.members.empty() ? input.size : 0;
  for (const MemberSpec& member : input.members) {
    size += is_plain_for_actor(member) ? member.size() * input.frames : 0;
  }
  return size;
}

ActionScale::ActionScale(const FlatSpace& space) {
  for (std::size_t i = 0; i < space.low.size(); ++i) {
    const ActionUnits units(space.low[i], space.high[i]);
    centre.push_back(static_cast<float>(units.centre));
    reach.push_back(static_cast<float>(units.reach));
  }
}

}  // namespace rollq
