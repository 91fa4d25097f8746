#include "lib/backends/fused/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "lib/backends/fused/amx.h"
#include "lib/backends/fused/floats.h"
#include "lib/backends/fused/fused.h"
#include "lib/core/error.h"
#include "lib/core/portable_math.h"
#include "lib/core/program.h"

// Other targets add compile time and no speed, or have vectors that cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_BASELINE_TARGETS))

// Highway includes this file again for each target, and with it the files named *-inl.h.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lib/backends/fused/kernels.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rollq::fused::HWY_NAMESPACE {

#include "lib/backends/fused/vector-inl.h"

#include "lib/backends/fused/shuffle-inl.h"

#include "lib/backends/fused/activation-inl.h"
#include "lib/backends/fused/head-inl.h"
#include "lib/backends/fused/layer_norm-inl.h"
#include "lib/backends/fused/loss-inl.h"
#include "lib/backends/fused/matrix-inl.h"
#include "lib/backends/fused/optimizer-inl.h"
#include "lib/backends/fused/sparse-inl.h"

constexpr Kernels kKernels{.has_fma = HWY_NATIVE_FMA != 0,
                           .sparse_below = kSparseBelow,
                           .multiply = multiply,
                           .find_nonzeros = find_nonzeros,
                           .normalize = normalize,
                           .normalize_backward = normalize_backward,
                           .activate = activate_panel,
                           .backward = backward_panel,
                           .project = project,
                           .add_output_sums = add_output_sums,
                           .transpose = transpose,
                           .score_categorical = score_categorical,
                           .categorical_backward = categorical_backward,
                           .score_gaussian = score_gaussian,
                           .gaussian_backward = gaussian_backward,
                           .policy_objective = policy_objective,
                           .squared_error = squared_error,
                           .add_parts = add_parts,
                           .adam = adam,
                           .blend = blend,
                           .saturate = saturate};

}  // namespace rollq::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rollq::fused {
namespace {

struct Target {
  std::int64_t bit;
  const Kernels* kernels;
  bool supported;
};

/// Best first. Highway's own dispatch makes one choice for the whole process; this makes one for
/// each model. It also needs Highway's library, which spends milliseconds at every program's start.
std::vector<Target> usable_targets() {
  std::vector<Target> usable;
#if HWY_ARCH_X86_64
  const bool ciphers = __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
  usable = {{HWY_AVX3, HWY_CHOOSE_AVX3(kKernels), ciphers && __builtin_cpu_supports("x86-64-v4")},
            {HWY_AVX2, HWY_CHOOSE_AVX2(kKernels), ciphers && __builtin_cpu_supports("x86-64-v3")},
            {HWY_SSE4, HWY_CHOOSE_SSE4(kKernels), ciphers && __builtin_cpu_supports("x86-64-v2")}};
#endif
  std::erase_if(usable, [](const Target& target) {
    return !target.supported || target.kernels == nullptr || target.bit == HWY_STATIC_TARGET;
  });
  usable.push_back({HWY_STATIC_TARGET, &HWY_STATIC_DISPATCH(kKernels), true});
  return usable;
}

struct InstructionSet {
  std::string name;
  Kernels kernels;
};

const std::vector<InstructionSet>& usable_sets() {
  static const auto kSets = [] {
    std::vector<InstructionSet> sets;
    for (const Target& target : usable_targets()) {
      if (target.bit == HWY_AVX3 && amx::present()) {
        sets.push_back({"AMX", *target.kernels});
        sets.back().kernels.has_amx = true;
      }
      sets.push_back({hwy::TargetName(target.bit), *target.kernels});
    }
    return sets;
  }();
  return kSets;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : usable_sets()) names.push_back(set.name);
  return names;
}

const Kernels& kernels_for(const std::string& instruction_set) {
  const std::string wanted =
      instruction_set.empty() ? environment_variable("ROLLQ_INSTRUCTION_SET") : instruction_set;
  std::string known;
  for (const auto& [name, kernels] : usable_sets()) {
    if (wanted.empty() || wanted == name) return kernels;
    known += (known.empty() ? "" : ", ") + name;
  }
  const std::string problem =
      "this build and processor have no instruction set '" + wanted + "'; choose one of " + known;
  // A bad variable is the fault of this machine, and not of the job.
  if (instruction_set.empty()) throw Error("ROLLQ_INSTRUCTION_SET: " + problem);
  throw InputError(problem);
}

}  // namespace rollq::fused
#endif
