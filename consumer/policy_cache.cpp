#include "consumer/policy_cache.h"

#include "lib/backends/backend.h"
#include "lib/broker/placement.h"
#include "lib/core/cores.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// These are kept besides those that tasks need.
constexpr std::size_t kSparePolicies = 2;
constexpr std::size_t kSpareActors = 6;
constexpr auto kPolicyWaitPeriod = std::chrono::milliseconds(100);

}  // namespace

std::vector<PolicyCache::Borrowed> PolicyCache::borrow(const wire::TaskT& task, std::size_t count,
                                                       TaskContext& context) {
  if (task.blobs.size() < count) throw FormatError("damaged task: it lacks a policy");
  {
    const std::lock_guard lock(mutex_);
    widest_ = std::max(widest_, count);
  }
  const std::vector<std::string>& granted = context.requirements().capabilities;
  const Backend backend = holds(granted, capability::kTorch) ? Backend::torch : Backend::automatic;
  std::vector<Borrowed> borrowed;
  for (const auto& blob : std::span(task.blobs).first(count)) {
    const SharedPolicy policy = policy_of(*blob, context);
    if (!policy->model.script.empty() && !holds(granted, capability::kExec)) {
      throw FormatError("damaged task: its model is a user's code, and it does not ask for exec");
    }
    // All that are loaded go first, so that no other policy takes their actors.
    take_idle_actor(borrowed.emplace_back(Borrowed{policy, backend, context.gpu(), blob->hash}),
                    /*is_loaded=*/true);
  }
  for (Borrowed& one : borrowed) {
    if (one.actor) continue;
    if (!take_idle_actor(one, /*is_loaded=*/false)) {
      one.actor =
          make_actor(one.policy->model,
                     {.backend = one.backend, .gpu = one.gpu, .graphs = records_graphs(one.gpu)});
    }
    one.actor->load(one.policy->weights);
  }
  return borrowed;
}

bool PolicyCache::take_idle_actor(Borrowed& wanted, bool is_loaded) {
  const std::lock_guard lock(mutex_);
  const auto idle = std::ranges::find_if(idle_actors_, [&](const Borrowed& other) {
    return other.backend == wanted.backend && other.gpu == wanted.gpu &&
           (is_loaded ? other.hash == wanted.hash : other.policy->model == wanted.policy->model);
  });
  if (idle == idle_actors_.end()) return false;
  wanted.actor = std::move(idle->actor);
  wanted.trainer = std::move(idle->trainer);
  idle_actors_.erase(idle);
  return true;
}

void PolicyCache::give_back(std::vector<Borrowed> borrowed) {
  const std::lock_guard lock(mutex_);
  std::ranges::move(borrowed, std::back_inserter(idle_actors_));
  // A GPU worker runs a task on each core, and a new actor must record its graphs again.
  const auto tasks = static_cast<std::size_t>(std::max(usable_core_count(), 2));
  while (idle_actors_.size() > tasks * widest_ + kSpareActors) idle_actors_.pop_front();
}

void PolicyCache::clear() {
  const std::lock_guard lock(mutex_);
  policies_.clear();
  idle_actors_.clear();
  widest_ = 1;
}

PolicyCache::SharedPolicy PolicyCache::policy_of(const wire::BlobRefT& blob, TaskContext& context) {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto cached = std::ranges::find(policies_, blob.hash, &CachedPolicy::hash);
    if (cached == policies_.end()) break;
    const std::shared_future<SharedPolicy> coming = cached->policy;
    std::rotate(cached, std::next(cached), policies_.end());
    lock.unlock();
    // If the download stands still, the task that makes it says so.
    while (coming.wait_for(kPolicyWaitPeriod) != std::future_status::ready) {
      context.pause(/*is_sign=*/true);
    }
    if (SharedPolicy policy = coming.get()) return policy;
    // The other task was stopped or failed, so one of those that waited goes on with its download.
    lock.lock();
  }
  std::promise<SharedPolicy> promise;
  policies_.push_back({blob.hash, promise.get_future().share()});
  if (policies_.size() > 2 * widest_ + kSparePolicies) policies_.pop_front();
  lock.unlock();
  try {
    auto policy = std::make_shared<const Policy>(decode_policy(context.fetch(blob)));
    promise.set_value(policy);
    return policy;
  } catch (...) {
    lock.lock();
    std::erase_if(policies_, [&](const CachedPolicy& cached) { return cached.hash == blob.hash; });
    promise.set_value(nullptr);
    throw;
  }
}

}  // namespace rollq
