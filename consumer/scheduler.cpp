#include "consumer/scheduler.h"

#include <cmath>
#include <utility>

#include "lib/broker/placement.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxHoldings = 256;
/// Only long enough for the broker to look: a pull that is told not to wait may never be answered.
constexpr auto kBriefPull = std::chrono::milliseconds(3);

bool may_serve(const wire::QueueT& queue, const wire::PresenceT& self) {
  return can_run(*queue.requirements, self) && !holds(queue.barred, self.id) &&
         (!queue.by_invitation || holds(queue.invited, self.id));
}

/// The larger of a demand's shares of the worker's cores and of its GPUs.
double share_of(const wire::Demand& demand, const Resources& all) {
  const double gpus = static_cast<double>(all.milligpus.size()) * kWhole;
  return std::max({1.0 / kMaxHoldings, 1.0 * demand.millicpus() / all.millicpus,
                   gpus > 0 ? demand.milligpus() / gpus : 0});
}

}  // namespace

Scheduler::Scheduler(const wire::PresenceT& self, const Timing& timing)
    : timing_(timing), all_{self.millicpus, self.free_milligpus}, free_(all_) {}

void Scheduler::set_queues(const std::vector<wire::QueueT>& listed, const wire::PresenceT& self,
                           Time now) {
  charge(now);
  std::map<std::string, Queue> served;
  for (const wire::QueueT& listing : listed) {
    if (!may_serve(listing, self)) continue;
    const auto known = queues_.find(listing.name);
    Queue& queue = served[listing.name] = known == queues_.end() ? Queue() : known->second;
    queue.listing = std::make_shared<const wire::QueueT>(listing);
  }
  // While it had one queue the worker kept no count of what that held.
  if (queues_.size() == 1 && served.size() > 1) {
    for (auto& [name, queue] : served) queue.expected = std::max<std::int64_t>(queue.expected, 1);
  }
  queues_ = std::move(served);
  for (auto holding = holdings_.begin(); holding != holdings_.end();) {
    const auto current = holding++;
    if (!current->second.running && !queues_.contains(current->second.queue)) drop(current);
  }
}

void Scheduler::hear_of_work(const std::string& queue) {
  const auto entry = queues_.find(queue);
  if (entry == queues_.end()) return;
  ++entry->second.notices;
  entry->second.expected = std::max<std::int64_t>(entry->second.expected, 1);
  entry->second.patience = {};
  entry->second.shunned_until = {};
}

void Scheduler::make_way(const std::string& queue, Time now) {
  const auto entry = queues_.find(queue);
  if (entry == queues_.end()) return;
  entry->second.look_at = entry->second.shunned_until = now + timing_.heartbeat();
}

void Scheduler::hear_of_no_work(const std::string& queue) {
  if (const auto entry = queues_.find(queue); entry != queues_.end()) entry->second.expected = 0;
}

void Scheduler::charge(Time now) {
  const double elapsed = seconds(now - std::exchange(charged_, now));
  const double fading = std::exp2(-elapsed / seconds(timing_.lease));
  for (auto& [name, queue] : queues_) queue.usage *= fading;
  for (const auto& [id, holding] : holdings_) {
    const auto queue = queues_.find(holding.queue);
    if (!holding.running || queue == queues_.end()) continue;
    queue->second.usage += elapsed * share_of(holding.reservation.demand, all_);
  }
}

std::int64_t Scheduler::open_pulls(const std::string& queue) const {
  return std::ranges::count_if(holdings_, [&](const auto& entry) {
    return !entry.second.running && entry.second.queue == queue;
  });
}

bool Scheduler::wants_pull(const std::string& name, const Queue& queue, Time now) const {
  if (now < queue.shunned_until) return false;
  if (queues_.size() == 1) return true;
  const std::int64_t open = open_pulls(name);
  if (queue.expected > 0) return open < queue.expected;
  // A mere look is not worth holding other work back for.
  return open == 0 && now >= queue.look_at && free_.has_room(queue.listing->requirements->demand);
}

Scheduler::Rank Scheduler::rank(const Queue& queue, Time now) const {
  double job_usage = 0;
  std::size_t job_holdings = 0;
  for (const auto& [name, other] : queues_) {
    if (other.listing->job != queue.listing->job) continue;
    job_usage += other.usage;
    for (const auto& [id, holding] : holdings_) job_holdings += holding.queue == name ? 1 : 0;
  }
  const bool can_wait = queue.expected == 0 && now < queue.look_at + timing_.renewal();
  return {can_wait, -queue.listing->priority, job_usage, job_holdings, queue.usage};
}

Scheduler::Queue* Scheduler::choose(Time now, bool gpus) {
  Queue* best = nullptr;
  Rank best_rank;
  for (auto& [name, queue] : queues_) {
    if (!gpus && queue.listing->requirements->demand.milligpus() > 0) continue;
    if (!wants_pull(name, queue, now)) continue;
    if (const Rank own = rank(queue, now); best == nullptr || own < best_rank) {
      best = &queue;
      best_rank = own;
    }
  }
  return best;
}

void Scheduler::end_overdue_pulls(Time now) {
  for (auto holding = holdings_.begin(); holding != holdings_.end();) {
    const auto current = holding++;
    if (!current->second.running && now >= current->second.deadline) end_pull(current->first, now);
  }
}

std::vector<Scheduler::Pull> Scheduler::plan(Time now, Duration round_trip) {
  charge(now);
  const Duration expires = queues_.size() == 1 ? timing_.heartbeat() : Duration(kBriefPull);
  const Time deadline = now + expires + 2 * round_trip + timing_.heartbeat() / 4;
  std::vector<Pull> pulls;
  for (bool gpus = true; holdings_.size() < kMaxHoldings;) {
    const Queue* queue = choose(now, gpus);
    if (queue == nullptr) break;
    // If the first in line does not fit, nothing that needs what it lacks passes it: small tasks
    // would starve a large one.
    const wire::Demand& demand = queue->listing->requirements->demand;
    const auto reservation = free_.reserve(demand);
    if (!reservation) {
      if (demand.millicpus() > free_.millicpus || !std::exchange(gpus, false)) break;
      continue;
    }
    holdings_[++last_id_] = {queue->listing->name, *reservation, false, deadline, queue->notices};
    pulls.push_back({last_id_, queue->listing->name, expires});
  }
  return pulls;
}

void Scheduler::drop(std::map<std::uint64_t, Holding>::iterator holding) {
  free_.release(holding->second.reservation);
  holdings_.erase(holding);
}

void Scheduler::end_pull(std::uint64_t id, Time now) {
  const auto holding = holdings_.find(id);
  if (holding == holdings_.end() || holding->second.running) return;
  Queue& queue = queues_.at(holding->second.queue);
  if (queue.notices == holding->second.notices) {
    queue.expected = 0;
    // Soon at first, in case a busy broker let the pull expire before it looked.
    queue.patience = std::clamp(4 * queue.patience, timing_.heartbeat() / 32, timing_.heartbeat());
    queue.look_at = now + queue.patience;
  }
  drop(holding);
}

void Scheduler::forget_pulls() {
  for (auto holding = holdings_.begin(); holding != holdings_.end();) {
    const auto current = holding++;
    if (!current->second.running) drop(current);
  }
  for (auto& [name, queue] : queues_) queue.expected = 1;
}

std::optional<Scheduler::Slot> Scheduler::accept(const std::string& name, std::int64_t waiting,
                                                 Time now) {
  const auto entry = queues_.find(name);
  if (entry == queues_.end()) return std::nullopt;
  charge(now);
  Queue& queue = entry->second;
  // A task does not say which pull it answers, but the broker serves the oldest first.
  auto holding = std::ranges::find_if(holdings_, [&](const auto& candidate) {
    return !candidate.second.running && candidate.second.queue == name;
  });
  if (holding == holdings_.end()) {
    const auto reservation = free_.reserve(queue.listing->requirements->demand);
    if (!reservation) return std::nullopt;
    holding = holdings_.emplace(++last_id_, Holding{name, *reservation}).first;
  }
  const bool heard_since = queue.notices != holding->second.notices;
  queue.expected = std::max<std::int64_t>(waiting, heard_since ? 1 : 0);
  queue.look_at = now + timing_.heartbeat();
  holding->second.running = true;
  return Slot{holding->first, holding->second.reservation.gpu, queue.listing};
}

void Scheduler::release(std::uint64_t slot, Time now) {
  charge(now);
  if (const auto holding = holdings_.find(slot); holding != holdings_.end()) drop(holding);
}

Time Scheduler::next_deadline(Time now) const {
  Time next = now + timing_.heartbeat();
  for (const auto& [id, holding] : holdings_) {
    if (!holding.running) next = std::min(next, holding.deadline);
  }
  for (const auto& [name, queue] : queues_) {
    if (queue.look_at > now) next = std::min(next, queue.look_at);
  }
  return next;
}

Resources Scheduler::unused() const {
  Resources unused = free_;
  for (const auto& [id, holding] : holdings_) {
    if (!holding.running) unused.release(holding.reservation);
  }
  return unused;
}

}  // namespace rollq
