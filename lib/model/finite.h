// Finds NaN and infinity in arrays.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

namespace rollq {

/// Whether no value is NaN or infinite.
inline bool all_finite(std::span<const float> values) {
  // Adding one to an exponent of all ones carries into the sign bit, so the loop needs no branch.
  std::uint32_t carries = 0;
  for (const float value : values) {
    carries |= (std::bit_cast<std::uint32_t>(value) & 0x7F80'0000U) + 0x0080'0000U;
  }
  return (carries >> 31) == 0;
}

}  // namespace rollq
