#include "producer/server/address.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "lib/broker/profile.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

std::string advice_for_bind(int cause) {
  if (cause == EADDRINUSE) return "the port is in use; stop what listens there, or choose another";
  if (cause == EACCES) {
    return "this user may not open that port; choose one above 1023, and forward the public port "
           "to it";
  }
  if (cause == EADDRNOTAVAIL) {
    return "this machine has no such address; behind NAT, listen on 0.0.0.0 and advertise the "
           "public address";
  }
  return std::strerror(cause);
}

}  // namespace

Address Address::parse(const std::string& text, const std::string& flag) {
  const std::size_t colon = text.rfind(':');
  const std::string host = text.substr(0, colon);
  if (colon == std::string::npos || !is_host(host) || !is_port(text.substr(colon + 1))) {
    throw InputError(fmt::format(
        "{} takes HOST:PORT, such as 0.0.0.0:4222 or [::]:4222, with a port from 1 to 65535",
        flag));
  }
  return {host.starts_with('[') ? host.substr(1, host.size() - 2) : host,
          std::stoi(text.substr(colon + 1))};
}

std::string Address::text() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

bool Address::is_numeric() const {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

bool Address::is_loopback() const {
  return host == "localhost" || host == "::1" || (is_numeric() && host.starts_with("127."));
}

bool Address::is_every_interface() const { return host == "0.0.0.0" || host == "::"; }

void require_free(const Address& address, const std::string& flag) {
  const auto refusal = [&](const std::string& why) {
    return InputError(fmt::format("{} {}: {}", flag, address.text(), why));
  };
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int failure = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(),
                                      &wanted, &first)) {
    throw refusal(fmt::format("the host is not known ({})", gai_strerror(failure)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(first, freeaddrinfo);
  // As nats-server does, a name stands for its first IPv4 address if it has one.
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;

  const int probe = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  const bool bound = probe >= 0 &&
                     setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                     bind(probe, chosen->ai_addr, chosen->ai_addrlen) == 0;
  const int cause = errno;
  if (probe >= 0) close(probe);
  if (!bound) throw refusal(advice_for_bind(cause));
}

}  // namespace rollq
