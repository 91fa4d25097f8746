// The values in HostReply.flags and HostReply.endings.
#pragma once

#include <cstdint>

namespace rollq::host {

constexpr std::uint8_t kActs = 1;
constexpr std::uint8_t kTerminated = 2;
constexpr std::uint8_t kTruncated = 4;

constexpr std::uint8_t kEnded = 1;
constexpr std::uint8_t kFailed = 2;
constexpr std::uint8_t kContinued = 3;

}  // namespace rollq::host
