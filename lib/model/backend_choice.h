#pragma once

#include <cstdint>

namespace rollq {

enum class Backend : std::uint8_t {
  /// Fused for an MLP on a CPU, and LibTorch for all else.
  automatic,
  fused,
  torch,
};

/// Which code runs a model, and where.
struct BackendChoice {
  Backend backend = Backend::automatic;
  /// The CUDA device's index in this process, or -1 for the CPU.
  int gpu = -1;
  /// The most threads that a trainer may use. An actor uses its caller's alone.
  int threads = 1;
};

}  // namespace rollq
