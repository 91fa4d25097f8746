// Rows of floats in which the pixels of images take one byte each. Nothing is lost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/core/columns.h"

namespace rollq {

/// The lengths of a row's stretches: first of floats, then of bytes, and so on by turns.
using RowLayout = std::span<const std::int32_t>;

/// Has bytes where every row of `floats` has a long stretch of whole numbers from 0 to 255.
std::vector<std::int32_t> narrowest_layout(const Column& floats);

/// Whether no length is negative, and they add up to so many elements.
bool is_layout_of(RowLayout layout, std::size_t elements);

/// The bytes in one narrow row.
std::size_t narrow_size(RowLayout layout);

/// u8[rows, narrow_size], for the layout that narrowest_layout gave.
Column narrowed(const Column& floats, RowLayout layout, Codec codec = Codec::raw);

/// Writes the floats of any number of whole narrow rows.
void widen(ByteView narrow, RowLayout layout, std::span<float> floats);

}  // namespace rollq
