// The environments that a worker keeps from task to task. It may lose them at any time: a lane's
// next task then rebuilds them.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "lib/rollout/sampler.h"

namespace rollq {

/// Any thread may call.
class PinnedLanes {
 public:
  /// Returns an encoded Fragment. `owner` tells one driver's lanes from another's. A request that
  /// comes again gets the same answer, and steps nothing; an older one throws UnavailableError.
  Bytes run(const std::string& owner, const wire::RolloutT& request, const SamplingTools& tools);

  /// Lets go of the lanes of all other owners.
  void keep_only(const std::set<std::string>& owners);

 private:
  struct Entry {
    /// Held while a task runs.
    std::mutex mutex;
    KeptLane lane;
    std::int64_t answered_turn = -1;
    Bytes answer;
    /// The newest turn of its owner's lanes when it was last in use. The other mutex guards it.
    std::int64_t turn = 0;
  };

  std::shared_ptr<Entry> entry_for(const std::string& owner, const wire::RolloutT& request);

  std::mutex mutex_;
  /// By owner and first environment.
  std::map<std::pair<std::string, int>, std::shared_ptr<Entry>> entries_;
};

}  // namespace rollq
