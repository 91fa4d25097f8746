// The rule behind --exec.
#pragma once

#include <atomic>

#include "lib/broker/broker.h"
#include "lib/core/periodic.h"

namespace rollq {

/// Whether this process runs users' code. With `auto`, it does only while it is linked to a broker
/// that it has seen turn away a caller without credentials.
class ExecPolicy {
 public:
  /// `choice` is "auto", "always" or "never". `allowed` runs on another thread when it becomes so.
  ExecPolicy(Broker& broker, const std::string& choice, std::function<void()> allowed = [] {});

  /// Adds or removes the capability "exec". Returns whether that changed anything.
  bool update(std::vector<std::string>& capabilities) const;

 private:
  void check();

  Broker& broker_;
  bool always_;
  bool automatic_;
  std::function<void()> allowed_;
  std::uint64_t checked_dial_ = 0;
  std::atomic<std::uint64_t> authenticated_dial_ = 0;
  Periodic checks_;
};

}  // namespace rollq
