// Where a tile of ReLU units, or of derivatives by their sums, is not zero. Half or more of either
// is zero, and products skip that.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lib/backends/fused/kernels.h"

namespace rollq::fused {

/// Each of its answers is a Product::nonzeros, and null if the tile has too few zeros to gain from.
class Nonzeros {
 public:
  Nonzeros(const Kernels& kernels, std::size_t capacity, std::size_t most_columns);

  /// Looks through the first rows of a tile.
  void find(const ConstPanels& tile, std::size_t rows);
  /// Takes the next tile to have no zeros.
  void clear() { is_sparse_ = false; }

  /// For a product whose rows are the tile's, over the panel that starts at `column`.
  const std::uint64_t* of_rows(std::size_t column) const;

  /// For a product whose rows are that panel's columns, over up to kPanel rows of the tile from
  /// `row` on. Valid until the next call.
  const std::uint64_t* of_columns(std::size_t row, std::size_t column);

 private:
  const Kernels* kernels_;
  std::size_t capacity_;
  std::size_t rows_ = 0;
  bool is_sparse_ = false;
  /// For each panel, a word for each row.
  std::vector<std::uint64_t> words_;
  std::array<std::uint64_t, kPanel> transposed_{};
};

}  // namespace rollq::fused
