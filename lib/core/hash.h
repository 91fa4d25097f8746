// SHA-256, by which blobs and weights are named.
#pragma once

#include <array>
#include <string>

#include "lib/core/bytes.h"

namespace rollq {

using Digest = std::array<std::uint8_t, 32>;

Digest sha256(ByteView bytes);

/// SHA-256 in lower-case hexadecimal: the name of a piece of content.
std::string content_hash(ByteView bytes);

/// `bytes` unpredictable bytes in hexadecimal, for ids and secrets.
std::string random_hex(std::size_t bytes);

}  // namespace rollq
