// RandomStream in tensor operations. A device draws the very numbers that the host would, so a
// resume needs no generator's state, and a run may move between a CPU and a GPU.
#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace rollq::nn {

/// f64[keys, count]: RandomStream(key, position).uniform(), so many times for each key.
at::Tensor uniform_draws(std::span<const std::uint64_t> keys, std::uint64_t position,
                         std::int64_t count, at::Device device);

/// f64[keys, count]: RandomStream(key).normal(), but for rounding.
at::Tensor normal_draws(std::span<const std::uint64_t> keys, std::int64_t count, at::Device device);

}  // namespace rollq::nn
