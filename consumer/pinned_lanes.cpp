#include "consumer/pinned_lanes.h"

#include "lib/core/error.h"
#include "lib/core/wire.h"

namespace rollq {

Bytes PinnedLanes::run(const std::string& owner, const wire::RolloutT& request,
                       const SamplingTools& tools) {
  const std::shared_ptr<Entry> entry = entry_for(owner, request);
  const std::lock_guard lock(entry->mutex);
  if (request.turn < entry->answered_turn) {
    throw UnavailableError("its lane has gone on since, so nobody waits for it");
  }
  if (request.turn > entry->answered_turn) {
    entry->answer = encode(run_rollout(request, tools, &entry->lane));
    entry->answered_turn = request.turn;
  }
  // Other lanes go on during a long rebuild, and this one is soon to catch up with them.
  const std::lock_guard all(mutex_);
  for (const auto& [key, other] : entries_) {
    if (key.first == owner) entry->turn = std::max(entry->turn, other->turn);
  }
  return entry->answer;
}

std::shared_ptr<PinnedLanes::Entry> PinnedLanes::entry_for(const std::string& owner,
                                                           const wire::RolloutT& request) {
  const std::lock_guard lock(mutex_);
  // Each lane has one task in each turn, so one that is far behind has moved to another worker.
  // That says nothing of A3C's lanes, which are kept until their job ends.
  std::erase_if(entries_, [&](const auto& other) {
    const bool is_in_use = other.second.use_count() > 1 || other.first.second == request.first_env;
    return !request.learning && !is_in_use && other.first.first == owner &&
           other.second->turn < request.turn - 2;
  });
  std::shared_ptr<Entry>& entry = entries_[{owner, request.first_env}];
  if (!entry) entry = std::make_shared<Entry>();
  entry->turn = std::max(entry->turn, request.turn);
  return entry;
}

void PinnedLanes::keep_only(const std::set<std::string>& owners) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return !owners.contains(entry.first.first); });
}

}  // namespace rollq
