// The TCP connection under a session, dialled directly or through an HTTP proxy.
#pragma once

#include "lib/broker/profile.h"
#include "lib/core/clock.h"
#include "lib/core/file_streams.h"

namespace rollq {

/// Any thread may call it.
class Socket {
 public:
  /// Dials the one address of `node`. Throws UnavailableError that says what to check.
  Socket(const Profile& node, Time deadline);

  /// Another descriptor of it, which the caller closes.
  int duplicate() const;

  /// What the other end has sent by `deadline`, which stays to be read. Empty if it sent nothing.
  std::string peek(Time deadline) const;

  /// So far, whether read or not. Always 0 in sandboxes that keep no count, such as gVisor.
  std::uint64_t bytes_received() const;

  /// Ends it, and any read or write that waits on it.
  void shut_down() const;

 private:
  void tunnel(const Profile& node, const Proxy& proxy, Time deadline) const;

  Descriptor descriptor_;
};

}  // namespace rollq
