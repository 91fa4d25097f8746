// The policies that a worker has fetched.
#pragma once

#include <deque>
#include <future>
#include <mutex>

#include "consumer/handler.h"
#include "lib/model/backend_choice.h"
#include "lib/model/trainer.h"
#include "lib/rollout/inference_batch.h"

namespace rollq {

/// The last few policies, and the actors that hold them. Any thread may call.
class PolicyCache {
 public:
  using SharedPolicy = std::shared_ptr<const Policy>;

  struct Borrowed {
    SharedPolicy policy;
    Backend backend = Backend::automatic;
    int gpu = -1;
    std::string hash;
    std::unique_ptr<Actor> actor;
    /// A trainer of the same model, once a task has needed one.
    std::unique_ptr<Trainer> trainer;
  };

  /// The first `count` of the task's blobs, each in an actor of its own.
  std::vector<Borrowed> borrow(const wire::TaskT& task, std::size_t count, TaskContext& context);
  void give_back(std::vector<Borrowed> borrowed);

  void clear();

 private:
  struct CachedPolicy {
    std::string hash;
    /// Tasks that come while it is on its way wait for that one download.
    std::shared_future<SharedPolicy> policy;
  };

  SharedPolicy policy_of(const wire::BlobRefT& blob, TaskContext& context);
  /// Returns whether there was one. Unless `is_loaded`, it may hold any weights.
  bool take_idle_actor(Borrowed& wanted, bool is_loaded);

  std::mutex mutex_;
  /// The most policies in one task.
  std::size_t widest_ = 1;
  /// Each has the least recently used first.
  std::deque<CachedPolicy> policies_;
  std::deque<Borrowed> idle_actors_;
};

}  // namespace rollq
