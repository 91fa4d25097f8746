#include "lib/hosted/host_socket.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <string>

#include "lib/core/error.h"

namespace rollq {
namespace {

constexpr std::uint64_t kLongestHostMessage = (std::uint64_t{1} << 31) - 1;
constexpr std::size_t kFirstRoom = std::size_t{64} << 10;

template <class Move>
bool move_all(std::size_t size, const OnWait& on_wait, const Move& move) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = move(done);
    if (moved > 0) {
      done += static_cast<std::size_t>(moved);
    } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
      on_wait();
    } else {
      return false;
    }
  }
  return true;
}

bool receive_bytes(int socket, std::uint8_t* into, std::size_t size, const OnWait& on_wait) {
  return move_all(size, on_wait,
                  [&](std::size_t done) { return recv(socket, into + done, size - done, 0); });
}

}  // namespace

bool send_message(int socket, ByteView message, const OnWait& on_wait) {
  // In one piece, so that the other end wakes once.
  const std::uint64_t length = message.size();
  std::string whole(reinterpret_cast<const char*>(&length), sizeof length);
  whole += text_of(message);
  return move_all(whole.size(), on_wait, [&](std::size_t done) {
    return send(socket, whole.data() + done, whole.size() - done, MSG_NOSIGNAL);
  });
}

void send_descriptors(int socket, ByteView bytes, std::span<const int, 2> descriptors) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  Bytes own(bytes.begin(), bytes.end());
  iovec part{own.data(), own.size()};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

bool receive_message(int socket, Bytes& message, const OnWait& on_wait) {
  std::uint64_t length = 0;
  if (!receive_bytes(socket, reinterpret_cast<std::uint8_t*>(&length), sizeof length, on_wait)) {
    return false;
  }
  if (length > kLongestHostMessage) {
    throw FormatError(fmt::format(
        "a message claims {} bytes; each must start with its length, in 8 little-endian bytes",
        length));
  }
  // Memory is taken as the bytes come, since a host that prints here claims any length.
  std::size_t held = 0;
  do {
    const std::size_t room = std::max({message.capacity(), 2 * held, kFirstRoom});
    message.resize(std::min<std::size_t>(length, room));
    if (!receive_bytes(socket, message.data() + held, message.size() - held, on_wait)) return false;
    held = message.size();
  } while (held < length);
  return true;
}

}  // namespace rollq
