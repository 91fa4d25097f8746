#include "lib/core/narrow_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace rollq {
namespace {

/// Shorter stretches would save little, and make the layout long.
constexpr std::ptrdiff_t kShortestByteStretch = 16;

/// Adding 2^23 leaves a whole number in the lowest bits. Bits are compared, so -0 is no byte.
bool is_whole_byte(float number) {
  const std::uint32_t byte = std::bit_cast<std::uint32_t>(number + 0x1p23F) & 0xFFU;
  return std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<std::int32_t>(byte))) ==
         std::bit_cast<std::uint32_t>(number);
}

}  // namespace

std::vector<std::int32_t> narrowest_layout(const Column& floats) {
  std::vector<std::uint32_t> is_byte(floats.row_size(), 1);
  for (std::span<const float> rest = floats.as<float>(); !rest.empty();
       rest = rest.subspan(is_byte.size())) {
    for (std::size_t i = 0; i < is_byte.size(); ++i) is_byte[i] &= is_whole_byte(rest[i]) ? 1 : 0;
  }
  std::vector<std::int32_t> layout;
  for (auto next = is_byte.begin(); next != is_byte.end();) {
    const auto bytes = std::search_n(next, is_byte.end(), kShortestByteStretch, 1U);
    const auto end = std::find(bytes, is_byte.end(), 0U);
    layout.insert(layout.end(), {static_cast<std::int32_t>(bytes - next),
                                 static_cast<std::int32_t>(end - bytes)});
    next = end;
  }
  return layout;
}

bool is_layout_of(RowLayout layout, std::size_t elements) {
  return std::ranges::all_of(layout, [](std::int32_t length) { return length >= 0; }) &&
         std::accumulate(layout.begin(), layout.end(), std::size_t{0}) == elements;
}

std::size_t narrow_size(RowLayout layout) {
  std::size_t size = 0;
  for (std::size_t i = 0; i < layout.size(); ++i) {
    size += layout[i] * (i % 2 == 0 ? sizeof(float) : 1);
  }
  return size;
}

Column narrowed(const Column& floats, RowLayout layout, Codec codec) {
  Column narrow(DType::u8, {floats.shape().front(), static_cast<std::int64_t>(narrow_size(layout))},
                codec);
  std::uint8_t* to = narrow.bytes().data();
  for (std::span<const float> rest = floats.as<float>(); !rest.empty();) {
    for (std::size_t i = 0; i < layout.size(); ++i) {
      const std::span<const float> stretch = rest.first(layout[i]);
      rest = rest.subspan(stretch.size());
      if (i % 2 == 0) {
        std::memcpy(to, stretch.data(), stretch.size_bytes());
        to += stretch.size_bytes();
      } else {
        for (const float pixel : stretch) *to++ = static_cast<std::uint8_t>(pixel);
      }
    }
  }
  return narrow;
}

void widen(ByteView narrow, RowLayout layout, std::span<float> floats) {
  for (float* to = floats.data(); !narrow.empty();) {
    for (std::size_t i = 0; i < layout.size(); ++i) {
      const ByteView stretch = narrow.first(layout[i] * (i % 2 == 0 ? sizeof(float) : 1));
      narrow = narrow.subspan(stretch.size());
      if (i % 2 == 0) {
        std::memcpy(to, stretch.data(), stretch.size());
      } else {
        std::ranges::copy(stretch, to);
      }
      to += layout[i];
    }
  }
}

}  // namespace rollq
