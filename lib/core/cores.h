// The cores that a process may use, and how processes on one host share them out.
#pragma once

#include <vector>

#include "lib/core/file_streams.h"

namespace rollq {

/// The cores that this process may run on.
std::vector<int> usable_cores();

/// How many of those it can keep busy, which a cgroup's quota may lower.
int usable_core_count();

/// `count` of this process's usable cores: those that other rollq processes of this host claim
/// least.
class CoreClaim {
 public:
  explicit CoreClaim(int count);

  /// The threads and children that the calling thread starts later are confined too.
  void confine_this_thread() const;

 private:
  Descriptor claims_;
  std::vector<int> cores_;
};

/// Confines this process to such cores for good. Call it before any thread starts.
void confine_to_cores(int count);

}  // namespace rollq
