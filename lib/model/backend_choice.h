// The choice of back end, device and precision for a model.
#pragma once

#include <cstdint>

namespace rollq {

enum class Backend : std::uint8_t {
  /// Fused for an MLP on a CPU, and LibTorch for all else.
  automatic,
  fused,
  torch,
};

/// The precision of a GPU's matrix products and convolutions. With bfloat16, that of the
/// convolutions and hidden layers, and TF32 for the rest. Weights, losses and the optimizer are
/// always float32.
enum class Precision : std::uint8_t { float32, tf32, bfloat16 };

/// Which code runs a model, and where.
struct BackendChoice {
  Backend backend = Backend::automatic;
  /// The CUDA device's index in this process, or -1 for the CPU.
  int gpu = -1;
  /// The most threads that a trainer may use. An actor uses its caller's alone.
  int threads = 1;
  /// A LibTorch trainer splits each minibatch over so many devices, from `gpu` on.
  int replicas = 1;
  Precision precision = Precision::float32;
  /// Whether LibTorch runs steps and forward passes as CUDA graphs. A CPU goes through the same
  /// motions with the same buffers, which serves only to test them.
  bool graphs = false;

  bool is_like_a_gpu() const { return gpu >= 0 || graphs; }
};

/// What the models that one thread has called have asked of their devices.
struct DeviceUse {
  /// From when a GPU began some work until it had done all that was then waited for.
  double seconds = 0;
  /// Counted on a CPU too.
  std::int64_t waits = 0;
};

}  // namespace rollq
