// The tensors of a user's module, as PyTorch's state_dict has them.
#pragma once

#include <string>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

struct StateTensor {
  std::string name;
  /// As safetensors names it, such as "F32" or "I64".
  std::string dtype;
  /// Empty for a scalar.
  Shape shape;
  Bytes bytes;
};

using StateDict = std::vector<StateTensor>;

}  // namespace rollq
