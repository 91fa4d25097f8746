// What stands between the forward and the backward pass.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "lib/backends/fused/pass.h"

namespace rollq::fused {

struct LossTile {
  /// An index into Layout::networks.
  std::size_t network;
  /// The staged row of each sample.
  std::span<const std::uint32_t> rows;
  HeadTile outputs;
  const float* weights;
  /// To add to, for weights outside the networks.
  float* gradient;
};

/// A loss that is a sum of one term for each network and sample.
class Loss {
 public:
  virtual ~Loss() = default;

  /// Replaces the tile's outputs by the derivatives by them, and adds to `sums`. Several threads
  /// call it at once, and it must not throw.
  virtual void differentiate(const LossTile& tile, LossStatistics& sums) const = 0;
};

/// One number for each sample of a tile.
template <class T>
struct alignas(kLineBytes) PerSample : std::array<T, kMaxTileRows> {
  /// Fills the last line too, since kernels read whole vectors.
  void gather(const T* column, std::span<const std::uint32_t> rows) {
    std::fill_n(this->data() + whole_lines(rows.size()) - kLine, kLine, T{});
    for (std::size_t s = 0; s < rows.size(); ++s) (*this)[s] = column[rows[s]];
  }
};

}  // namespace rollq::fused
