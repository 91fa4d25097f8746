// A trained policy as files that other programs act with. docs/export.md describes each.
#pragma once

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
