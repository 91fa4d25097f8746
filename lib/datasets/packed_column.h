// RLlib's packed columns: base64 of an LZ4 frame of a pickled NumPy array.
#pragma once

#include <string>
#include <string_view>

#include "lib/datasets/cell.h"
#include "lib/datasets/pickled_array.h"

namespace rollq::logs {

constexpr std::size_t kLargestPackedColumn = std::size_t{512} << 20;

/// It starts as an LZ4 frame does.
inline bool is_packed(std::string_view text) { return text.starts_with("BCJNG"); }

/// Throws BadCell.
PickledArray unpack_column(std::string_view text);

std::string pack_bytes(ByteView elements, const Shape& shape);

/// Fills an empty cell with the whole array, or with one of its rows.
void read_array(const PickledArray& array, std::optional<std::size_t> row, Cell& cell);

/// Reads an element of an array of one dimension.
std::int64_t id_in_array(const PickledArray& array, std::size_t row);

}  // namespace rollq::logs
