// The host protocol's messages on a socket: each is its length, in 8 bytes, and then its bytes.
#pragma once

#include <functional>

#include "lib/core/bytes.h"

namespace rollq {

/// Called each time that the socket's own time limit passes, or a signal comes. It may throw.
using OnWait = std::function<void()>;

/// Each returns false if the other end has gone.
bool send_message(int socket, ByteView message, const OnWait& on_wait);

/// Throws FormatError for a length that no message can have.
bool receive_message(int socket, Bytes& message, const OnWait& on_wait);

/// Sends a few bytes as they are, with copies of the descriptors. A peer that has gone gets
/// nothing.
void send_descriptors(int socket, ByteView bytes, std::span<const int, 2> descriptors);

}  // namespace rollq
