// Rewrites the first and last layers of a policy that learnt from logs, for an environment's
// spaces.
#pragma once

#include "lib/core/space_map.h"
#include "lib/env/env_group.h"
#include "lib/model/policy.h"

namespace rollq {

/// Where the policy's old inputs are among its new ones.
struct InputChange {
  /// For each old input. Empty if none has moved.
  std::vector<std::uint32_t> sources;
  std::size_t inputs = 0;

  /// One for each new input, from one for each old one. `other` is for those that were none.
  template <class T>
  std::vector<T> moved(std::span<const T> old, T other) const {
    std::vector<T> values(inputs, other);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] != ObservationMap::kOfChoice) values[sources[i]] = old[i];
    }
    return values;
  }
};

/// Each throws SpaceMismatch.
InputChange change_inputs(Policy& policy, const Seat& learnt, const Seat& seat);
void change_outputs(Policy& policy, const Seat& learnt, const Seat& seat);

}  // namespace rollq
