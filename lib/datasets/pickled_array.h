// The pickles that NumPy writes for an array of numbers. Nothing in one is ever run.
#pragma once

#include <cstdint>
#include <string>

#include "lib/core/bytes.h"
#include "lib/core/columns.h"

namespace rollq::logs {

struct PickledArray {
  /// As NumPy has them: 'f', 'i', 'u' or 'b', and the bytes of an element.
  char kind = 'u';
  std::size_t width = 1;
  Shape shape;
  /// Little-endian, in row-major order.
  Bytes data;
};

/// Takes protocols 2 to 5. Throws BadCell for anything else, and for any other object.
PickledArray unpickle_array(ByteView pickle);

/// In protocol 5.
Bytes pickle_of_bytes(ByteView elements, const Shape& shape);

}  // namespace rollq::logs
