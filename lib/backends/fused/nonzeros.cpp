#include "lib/backends/fused/nonzeros.h"

#include <algorithm>

namespace rollq::fused {
namespace {

/// Swaps the two off-diagonal quarters of every square of side 2 * Half, and then of smaller ones.
template <std::size_t Half>
void transpose_bits(std::array<std::uint64_t, kPanel>& words) {
  constexpr std::uint64_t kLowHalves = ~std::uint64_t{0} / ((std::uint64_t{1} << Half) + 1);
  for (std::size_t first = 0; first < kPanel; first += 2 * Half) {
    for (std::size_t upper = first; upper < first + Half; ++upper) {
      const std::uint64_t differing = ((words[upper] >> Half) ^ words[upper + Half]) & kLowHalves;
      words[upper] ^= differing << Half;
      words[upper + Half] ^= differing;
    }
  }
  if constexpr (Half > 1) transpose_bits<Half / 2>(words);
}

}  // namespace

Nonzeros::Nonzeros(const Kernels& kernels, std::size_t capacity, std::size_t most_columns)
    : kernels_(&kernels), capacity_(capacity), words_(capacity * divide_up(most_columns, kPanel)) {}

void Nonzeros::find(const ConstPanels& tile, std::size_t rows) {
  is_sparse_ = false;
  if (kernels_->sparse_below == 0 || tile.columns < kPanel) return;
  rows_ = rows;
  std::size_t count = 0;
  for_panels(tile.columns, [&](std::size_t column, std::size_t columns) {
    count += kernels_->find_nonzeros(tile.from(0, column), rows, columns,
                                     &words_[column / kPanel * capacity_]);
  });
  is_sparse_ =
      static_cast<float>(count) < kernels_->sparse_below * static_cast<float>(rows * tile.columns);
}

const std::uint64_t* Nonzeros::of_rows(std::size_t column) const {
  return is_sparse_ ? &words_[column / kPanel * capacity_] : nullptr;
}

const std::uint64_t* Nonzeros::of_columns(std::size_t row, std::size_t column) {
  if (!is_sparse_) return nullptr;
  transposed_.fill(0);
  std::copy_n(of_rows(column) + row, std::min(kPanel, rows_ - row), transposed_.begin());
  transpose_bits<kPanel / 2>(transposed_);
  return transposed_.data();
}

}  // namespace rollq::fused
