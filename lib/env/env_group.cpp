#include "lib/env/env_group.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {

Seat Seat::of(std::string agent, DeclaredSpaces spaces, int frame_stack, bool masked) {
  return {std::move(agent),
          flat_observation(spaces.observation),
          flat_action(spaces.action),
          frame_stack,
          masked,
          std::move(spaces)};
}

DeclaredSpaces Seat::spaces() const {
  return declared ? *declared
                  : DeclaredSpaces{plain_observation(observation), plain_action(action)};
}

Seat Seat::with_spaces_declared() const {
  Seat whole = declared ? *this : Seat::of(agent, spaces(), frame_stack, masked);
  whole.normalized = normalized;
  return whole;
}

std::size_t Seat::pixels_among_floats() const {
  if (!declared || observation.is_image()) return 0;
  const Space seen = without_mask(declared->observation);
  std::size_t pixels = 0;
  for (const Space* leaf : seen.leaves()) pixels += is_image(*leaf) ? leaf->size() : 0;
  return pixels;
}

bool Seat::has_rows_of(const Seat& other) const {
  return observation == other.observation && action == other.action &&
         frame_stack == other.frame_stack && masked == other.masked;
}

std::string note_of_left_out(const EnvSpec& spec) {
  std::set<std::string> names;
  for (const Seat& seat : spec.seats) {
    for (const std::string& name : seat.left_out) names.insert(printable(shortened(name, 80)));
  }
  if (names.empty()) return "";
  return fmt::format(
      "note: text is left out of what the model sees: {}. If the task depends on it, turn it into "
      "numbers with env.wrappers",
      fmt::join(names, ", "));
}

EnvOutput::EnvOutput(const EnvSpec& spec, std::size_t envs)
    : restarted(envs), interrupted(envs), continued(envs), metrics(envs) {
  for (const Seat& seat : spec.seats) {
    const FlatSpace& space = seat.observation;
    seats.push_back({.acts = std::vector<std::uint8_t>(envs),
                     .observations = Column(space.dtype, space.column_shape(envs)),
                     .rewards = std::vector<float>(envs),
                     .terminated = std::vector<std::uint8_t>(envs),
                     .truncated = std::vector<std::uint8_t>(envs),
                     .final_observations = Column(space.dtype, space.column_shape(envs))});
    if (spec.scales_rewards) seats.back().unscaled_rewards.resize(envs);
    if (!seat.masked) continue;
    const Shape shape{static_cast<std::int64_t>(envs),
                      static_cast<std::int64_t>(seat.action.mask_size())};
    seats.back().masks = Column(DType::u8, shape);
    seats.back().final_masks = Column(DType::u8, shape);
  }
}

EnvActions::EnvActions(const EnvSpec& spec, std::size_t envs)
    : stepping(envs, 1), next_seeds(envs) {
  for (const Seat& seat : spec.seats) {
    seats.emplace_back(seat.action.dtype, seat.action.column_shape(envs));
  }
}

void EnvGroup::reset_some(std::span<const std::uint64_t> /*seeds*/,
                          std::span<const std::uint8_t> /*chosen*/, EnvOutput& /*out*/) {
  throw Error(fmt::format("{} cannot reset only some of its environments", spec().id));
}

void EnvGroup::decide(const std::string& policy, std::span<const FunctionTurn> /*turns*/,
                      EnvActions& /*actions*/) {
  throw Error(fmt::format("{} cannot call the function of policy '{:.80}'", spec().id, policy));
}

Columns EnvGroup::save() const { throw Error(fmt::format("{} cannot save its state", spec().id)); }

void EnvGroup::load(const Columns& /*state*/, EnvOutput& /*out*/) {
  throw Error(fmt::format("{} cannot load a saved state", spec().id));
}

void EnvGroup::set_normalizers(const Normalizers& normalizers) {
  require_normalizers(normalizers, {});
}

}  // namespace rollq
