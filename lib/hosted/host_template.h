// A Python process that has imported an environment's packages, and is forked for each new host.
#pragma once

#include <array>
#include <mutex>

#include "lib/hosted/host_launch.h"

namespace rollq {

class HostProcess;

/// Any thread may call.
class HostTemplate {
 public:
  /// Returns its process once that has imported the packages, or null if hosts have to be started
  /// afresh. The process must outlive its hosts. Throws Error if it cannot be run, or hangs.
  std::shared_ptr<HostProcess> await(const HostPlan& plan, const Pulse& pulse);

  /// Has that process start a host on those descriptors, under the guard that `launch` names.
  /// Throws HostLost if it has gone.
  void fork(const std::shared_ptr<HostProcess>& process, const HostPlan& plan,
            const HostLaunch& launch, std::array<int, 2> descriptors, const Pulse& pulse);

 private:
  std::unique_lock<std::timed_mutex> lock(const Pulse& pulse);
  void start(const HostPlan& plan, const Pulse& pulse);

  std::timed_mutex mutex_;
  /// Null until it is needed.
  std::shared_ptr<HostProcess> process_;
  bool can_fork_ = true;
};

}  // namespace rollq
