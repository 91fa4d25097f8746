#include "lib/broker/socket.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <openssl/evp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestHead = 16'384;

bool wait_for_socket(int descriptor, short events, Time deadline) {
  pollfd watched{.fd = descriptor, .events = events};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    const int ready = poll(&watched, 1, static_cast<int>(std::max<std::int64_t>(left.count(), 0)));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

/// Returns 0, or the cause of its failure as an errno.
int connect_by(const Descriptor& socket, const addrinfo& address, Time deadline) {
  if (!socket) return errno;
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!wait_for_socket(socket.get(), POLLOUT, deadline)) return ETIMEDOUT;
  int cause = 0;
  socklen_t size = sizeof cause;
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &cause, &size);
  return cause;
}

/// `target` is how errors name it.
Descriptor dial_host(const std::string& host, const std::string& port, const std::string& target,
                     Time deadline) {
  const auto unreachable = [&](std::string_view cause) {
    return UnavailableError(fmt::format(
        "{} is unreachable ({}); check that it runs, and that this machine may dial out to that "
        "port",
        target, cause));
  };
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), port.c_str(), &wanted, &first)) {
    throw unreachable(gai_strerror(failure));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(first, freeaddrinfo);
  int cause = 0;
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    Descriptor socket(::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    // An address that never answers must leave time for the next.
    const Time now = Clock::now();
    cause = connect_by(socket, *address,
                       address->ai_next == nullptr ? deadline : now + (deadline - now) / 2);
    if (cause == 0) return socket;
  }
  throw unreachable(std::strerror(cause));
}

std::string to_base64(const std::string& text) {
  Bytes encoded(text.size() / 3 * 4 + 5);
  encoded.resize(
      EVP_EncodeBlock(encoded.data(), bytes_of(text).data(), static_cast<int>(text.size())));
  return std::string(text_of(encoded));
}

std::string_view advice_for_proxy(int status) {
  if (status == 407) return "give its login in the profile, as http://USER:PASSWORD@HOST:PORT";
  if (status >= 500) return "check that the broker runs, and that the proxy can reach it";
  return "many proxies allow only port 443, so have the broker listen there";
}

}  // namespace

Socket::Socket(const Profile& node, Time deadline) {
  if (node.proxy.empty()) {
    descriptor_ =
        dial_host(node.host(), node.port(), fmt::format("the broker at {}", node.server), deadline);
    return;
  }
  const Proxy proxy = parse_proxy(node.proxy, node.source);
  descriptor_ =
      dial_host(proxy.host, proxy.port, fmt::format("the proxy at {}", proxy.address), deadline);
  tunnel(node, proxy, deadline);
}

void Socket::tunnel(const Profile& node, const Proxy& proxy, Time deadline) const {
  const std::string request =
      fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n",
                  node.server.substr(node.server.find("://") + 3),
                  proxy.login.empty()
                      ? ""
                      : fmt::format("Proxy-Authorization: Basic {}\r\n", to_base64(proxy.login)));
  send(descriptor_.get(), request.data(), request.size(), MSG_NOSIGNAL);
  // It is read byte by byte, since the broker's greeting may follow at once.
  std::string head;
  for (char next = 0; !head.ends_with("\r\n\r\n") && !head.ends_with("\n\n"); head += next) {
    if (head.size() == kLongestHead || !wait_for_socket(descriptor_.get(), POLLIN, deadline) ||
        recv(descriptor_.get(), &next, 1, 0) != 1) {
      throw UnavailableError(fmt::format(
          "the broker at {} is unreachable (the proxy at {} gave no answer); check that it is an "
          "HTTP proxy, and that it can reach the broker",
          node.server, proxy.address));
    }
  }
  const std::string line = head.substr(0, head.find_first_of("\r\n"));
  const auto status =
      static_cast<int>(std::strtol(line.substr(line.find(' ') + 1).c_str(), nullptr, 10));
  if (status / 100 == 2) return;
  throw UnavailableError(fmt::format("the proxy at {} refused to connect to {} ({}); {}",
                                     proxy.address, node.server, printable(shortened(line, 200)),
                                     advice_for_proxy(status)));
}

int Socket::duplicate() const { return fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0); }

std::string Socket::peek(Time deadline) const {
  if (!wait_for_socket(descriptor_.get(), POLLIN, deadline)) return "";
  std::string text(kLongestHead, '\0');
  text.resize(std::max<ssize_t>(recv(descriptor_.get(), text.data(), text.size(), MSG_PEEK), 0));
  return text;
}

std::uint64_t Socket::bytes_received() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(descriptor_.get(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_bytes_received;
}

void Socket::shut_down() const { shutdown(descriptor_.get(), SHUT_RDWR); }

}  // namespace rollq
