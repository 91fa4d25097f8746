// Measures the statistics that an environment's normalising wrappers start a job with.
#pragma once

#include "lib/env/env_group.h"

namespace rollq {

/// For a group of one environment. They come from a little random play, so that not even the first
/// batch is unscaled. Each `input_limit` is found by trying statistics out, since the wrappers
/// outside a normalizer may do anything. The group is of no further use.
Normalizers first_normalizers(EnvGroup& group, std::uint64_t seed);

}  // namespace rollq
