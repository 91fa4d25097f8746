// The addresses that `rollq broker` listens on and hands out.
#pragma once

#include <string>

namespace rollq {

struct Address {
  /// A name or an IP address, without brackets.
  std::string host;
  int port = 0;

  /// From "HOST:PORT" or "[IPv6]:PORT". Throws InputError that names `flag`.
  static Address parse(const std::string& text, const std::string& flag);

  std::string text() const;
  bool is_numeric() const;
  bool is_loopback() const;
  /// 0.0.0.0 or ::, which can be listened on but not dialled.
  bool is_every_interface() const;
};

/// Throws InputError, naming `flag` and the cause, unless a server could listen there now.
void require_free(const Address& address, const std::string& flag);

}  // namespace rollq
