// What the writer and the reader of TensorBoard's event files share.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace rollq::tfevent {

// Field numbers in TensorBoard's event.proto and summary.proto.
constexpr std::uint32_t kEventWallTime = 1;
constexpr std::uint32_t kEventStep = 2;
constexpr std::uint32_t kEventFileVersion = 3;
constexpr std::uint32_t kEventSummary = 5;
constexpr std::uint32_t kEventSessionLog = 7;
constexpr std::uint32_t kSessionStatus = 1;
constexpr std::uint32_t kSummaryValue = 1;
constexpr std::uint32_t kValueTag = 1;
constexpr std::uint32_t kValueNumber = 2;
constexpr std::uint32_t kValueTensor = 8;

inline constexpr auto kCrc32cTable = [] {
  constexpr std::uint32_t kCastagnoli = 0x82f63b78;
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * kCastagnoli);
    table[byte] = crc;
  }
  return table;
}();

/// TFRecord's checksum: CRC-32C, rotated and offset.
inline std::uint32_t masked_crc(std::string_view data) {
  std::uint32_t crc = ~0U;
  for (const char byte : data) {
    crc = kCrc32cTable[(crc ^ static_cast<std::uint8_t>(byte)) & 0xffU] ^ (crc >> 8U);
  }
  return std::rotr(~crc, 15) + 0xa282ead8;
}

}  // namespace rollq::tfevent
