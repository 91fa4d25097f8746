// A trained policy as files that other programs act with. docs/export.md describes each.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/env/env_group.h"
#include "lib/model/policy.h"

namespace rollq {

/// A policy without its critic, and the spaces that it learnt in.
struct SeatedPolicy {
  Policy policy;
  Seat seat;
  /// Where it comes from, for formats that have room for text.
  std::map<std::string, std::string> notes;

  /// The shape of one observation, with its frames stacked along the first dimension.
  Shape observation_shape() const;
};

/// The part of the policy's filter for the members that `is_chosen`, frame after frame.
ObservationFilter filter_of_members(const Policy& policy,
                                    const std::function<bool(const MemberSpec&)>& is_chosen);

/// Whether the actor's first hidden layer takes this member as it is.
inline bool is_plain_for_actor(const MemberSpec& member) {
  return member.is_plain() && !member.critic_only;
}

/// The elements of those members in all frames, or of the whole row if there are no members.
std::int64_t plain_inputs(const InputSpec& input);

/// A continuous action is centre + reach * output, kept within its bounds, as scale_action has it.
struct ActionScale {
  explicit ActionScale(const FlatSpace& space);

  std::vector<float> centre;
  std::vector<float> reach;
};

/// Each throws InputError for a model that its format cannot hold.
Bytes onnx_file(const SeatedPolicy& seated);
Bytes safetensors_file(const SeatedPolicy& seated);
/// For the C library in sdk/.
Bytes mlp_file(const SeatedPolicy& seated);

}  // namespace rollq
