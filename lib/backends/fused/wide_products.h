// The three products of a wide layer, on the tile units.
#pragma once

#include "lib/backends/fused/amx.h"
#include "lib/backends/fused/layout.h"

namespace rollq::fused {

/// Writes the pieces of one panel of a layer's outputs into `mirrors`, and if `mirrored` those of
/// its mirror.
void split_weights(const Kernels& kernels, const Layer& layer, std::size_t output, bool mirrored,
                   const float* weights, float* mirrors);

/// One thread's working memory for them. It takes none if no layer is wide.
class WideProducts {
 public:
  WideProducts(const Layout& layout, std::size_t capacity);

  /// Replaces `units` by the layer's activations.
  void activate(const Layer& layer, const float* weights, const float* mirrors, Panels below,
                std::size_t samples, Panels units);

  /// Calls use(first input, sums) for each panel of the derivatives by the layer's inputs.
  template <class Use>
  void descend(const Layer& layer, const float* mirrors, Panels above, std::size_t samples,
               const Use& use) {
    const Panels sums{sums_.data(), capacity_, layer.inputs};
    for (std::size_t output = 0; output < layer.outputs; output += kRun) {
      const Run run = take_run(above, samples, output);
      for_panels(layer.inputs, [&](std::size_t input, std::size_t) {
        const Matrix out = sums.from(0, keeps_sums(layer) ? input : 0);
        multiply(run, layer.mirror_pieces(mirrors), input, layer.inputs, {}, out);
        if (run.is_last) use(input, out);
      });
    }
  }

  /// Adds to the derivatives by the layer's matrix, or replaces them if `first`.
  void add_gradient(Panels below, Panels above, std::size_t samples, Panels gradient, bool first);

 private:
  /// The most units that are split at a time, so that their pieces stay in the second cache.
  static constexpr std::size_t kRun = 512;

  /// Some units of every sample, as a left factor.
  struct Run {
    amx::ConstPieces pieces;
    std::size_t rows;
    std::size_t first;
    bool is_last;
  };

  /// Else each panel of derivatives is used at once, and all can lie in one place in the cache.
  static bool keeps_sums(const Layer& layer) { return layer.outputs > kRun; }

  Run take_run(Panels level, std::size_t samples, std::size_t first);
  /// Adds a run's part to one panel of `columns`. The first run begins from `start`.
  static void multiply(const Run& run, amx::ConstPieces weights, std::size_t column,
                       std::size_t columns, ConstMatrix start, Matrix out);

  const Kernels& kernels_;
  Activation activation_;
  std::size_t capacity_;
  Floats left_;
  Floats right_;
  Floats sums_;
};

}  // namespace rollq::fused
