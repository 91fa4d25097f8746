// Work that a GPU records once and then repeats from a single launch. The only code that needs
// CUDA's headers.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "lib/model/backend_choice.h"

namespace rollq::nn {

/// A graph holds addresses and constants. So all that may differ from run to run must be in
/// tensors that the function holds and that are changed in place, and it must not wait for the
/// device. It returns tensors without gradients, of which some may be undefined.
using FixedWork = std::function<std::vector<at::Tensor>()>;

/// Each call of the result does `work` once, and may overwrite what the last call returned. A CPU,
/// or a build without CUDA's headers, calls `work` each time and always overwrites that. Call it
/// inside `guarded`.
FixedWork as_graph(at::Device device, FixedWork work);

/// The same if `choice` asks for graphs, and otherwise `work` itself.
inline FixedWork as_graph(const BackendChoice& choice, at::Device device, FixedWork work) {
  return choice.graphs ? as_graph(device, std::move(work)) : work;
}

}  // namespace rollq::nn
