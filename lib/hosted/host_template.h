// A Python process that has imported an environment's packages, and is forked for each new host.
#pragma once

#include <mutex>

#include "lib/hosted/host_launch.h"

namespace rollq {

class HostProcess;

/// Any thread may call.
class HostTemplate {
 public:
  /// Has a host started on those descriptors, under the guard that `launch` names. Returns the
  /// process that it descends from, which must outlive it, or null if the host has to be started
  /// afresh. Throws Error if the interpreter cannot be run, or hangs.
  std::shared_ptr<HostProcess> fork(const HostPlan& plan, const HostLaunch& launch, int socket,
                                    int lifeline, const Pulse& pulse);

 private:
  void start(const HostPlan& plan, const Pulse& pulse);

  std::timed_mutex mutex_;
  /// Null until it is needed.
  std::shared_ptr<HostProcess> process_;
  bool can_fork_ = true;
};

}  // namespace rollq
