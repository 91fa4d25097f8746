// Names the kinds of arithmetic whose bits differ.
#include "lib/backends/fused/fused.h"
#include "lib/backends/fused/layout.h"

namespace rollq::fused {

std::string actor_arithmetic(const std::string& instruction_set) {
  return kernels_for(instruction_set).has_fma ? "rollq's own kernels"
                                              : "rollq's kernels without fused multiply-add (FMA)";
}

std::string trainer_arithmetic(const ModelSpec& spec, std::size_t most_rows,
                               const std::string& instruction_set) {
  return Layout(spec, kernels_for(instruction_set), Role::trainer).pays_to_split(most_rows)
             ? "rollq's kernels on tile units (AMX)"
             : actor_arithmetic(instruction_set);
}

}  // namespace rollq::fused
