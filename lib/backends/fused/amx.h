// Products of floats on Intel's tile units, which multiply only bfloat16.
//
// A float is exactly the sum of three bfloat16 pieces. Of the nine products of two floats' pieces,
// the largest six are added up in float32 (Henry et al. 2019, "Leveraging the bfloat16 Artificial
// Intelligence Datatype For Higher-Precision Computations"). One product can so be a few units in
// the last place too small, but a long sum is rounded less often than with multiply-adds. An
// infinite factor gives NaN, and pieces below 2^-126 count as zero.
#pragma once

#include <cstddef>
#include <span>

#include "lib/backends/fused/matrices.h"

namespace rollq::fused::amx {

/// Whether the processor and the system have the units.
bool present();

/// Asks the system for them, which all else here needs. False if it refuses.
bool start();

/// The side of the squares that a product works in.
constexpr std::size_t kStep = 32;

constexpr std::size_t whole_steps(std::size_t count) { return divide_up(count, kStep) * kStep; }

/// A factor in pieces, two to a float. Its lines are the rows of a left factor or the columns of a
/// right one, and are stored a panel at a time.
template <class T>
struct PiecesOf {
  T* data = nullptr;
  /// Whole steps.
  std::size_t depth = 0;

  /// In floats, of so many lines.
  std::size_t size(std::size_t lines) const { return lines * depth * 3 / 2; }
  /// The rest of the panel whose first line is `line`, from `along` on.
  PiecesOf from(std::size_t line, std::size_t along) const {
    return {data + size(line) + along * kPanel * 3 / 2, depth};
  }
  operator PiecesOf<const T>() const { return {data, depth}; }
};
using Pieces = PiecesOf<float>;
using ConstPieces = PiecesOf<const float>;

/// Both functions take up to kPanel rows of kPanel columns, and fill up the last step of rows with
/// zeros.
void split_left(ConstMatrix from, std::size_t rows, Pieces to);
void split_right(ConstMatrix from, std::size_t rows, Pieces to);

/// out = start + left * right, for one panel of columns. Rows and depth are whole steps.
struct Product {
  ConstPieces left;
  ConstPieces right;
  /// Empty for zeros, of stride 0 for a bias, or `out` itself.
  ConstMatrix start;
  Matrix out;
  std::size_t rows;
  std::size_t depth;
  /// What the next product would wait for. It is fetched into the second cache meanwhile.
  std::span<const float> ahead;
};

void multiply(const Product& product);

}  // namespace rollq::fused::amx
