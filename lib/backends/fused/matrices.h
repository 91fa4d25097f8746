// Views of matrices, and how a wide one is laid out.
#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/backends/fused/floats.h"

namespace rollq::fused {

template <class T>
struct MatrixOf {
  T* data = nullptr;
  std::size_t stride = 0;

  T* row(std::size_t index) const { return data + index * stride; }
  MatrixOf from(std::size_t first_row, std::size_t first_column) const {
    return {row(first_row) + first_column, stride};
  }
  operator MatrixOf<const T>() const { return {data, stride}; }
};
using Matrix = MatrixOf<float>;
using ConstMatrix = MatrixOf<const float>;

inline void copy_rows(ConstMatrix from, std::size_t rows, std::size_t columns, Matrix to) {
  for (std::size_t r = 0; r < rows; ++r) std::copy_n(from.row(r), columns, to.row(r));
}

/// The most columns in a panel. A square of them fills half of the smallest first cache.
constexpr std::size_t kPanel = 64;

/// Calls use(first, count) for each run of at most kPanel out of `total`.
template <class Use>
void for_panels(std::size_t total, const Use& use) {
  for (std::size_t first = 0; first < total; first += kPanel) {
    use(first, std::min(kPanel, total - first));
  }
}

/// A matrix stored as one panel of columns after another. What a product reads next then lies side
/// by side however wide the matrix is, and nothing has to be copied to make it so.
template <class T>
struct PanelsOf {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;

  std::size_t stride() const { return std::min(whole_lines(columns), kPanel); }
  /// In floats, with the padding.
  std::size_t size() const { return divide_up(columns, kPanel) * rows * stride(); }
  /// The rest of the panel whose first column is `column`.
  MatrixOf<T> from(std::size_t row, std::size_t column) const {
    return {data + column * rows + row * stride(), stride()};
  }
  operator PanelsOf<const T>() const { return {data, rows, columns}; }
};
using Panels = PanelsOf<float>;
using ConstPanels = PanelsOf<const float>;

}  // namespace rollq::fused
