// Hosts that wait for their lane's next task, and the files that new ones start from.
#pragma once

#include <future>
#include <list>
#include <mutex>

#include "lib/hosted/host_set.h"

namespace rollq {

/// Several threads may use it at once.
class HostPool {
 public:
  explicit HostPool(HostingOptions options) : options_(std::move(options)) {}
  HostPool(const HostPool&) = delete;
  HostPool& operator=(const HostPool&) = delete;
  /// Returns once all hosts have closed.
  ~HostPool();

  /// Hosts that have made and described these environments: warm ones, if there are any.
  std::unique_ptr<HostSet> take(const wire::EnvironmentT& env, const GroupPlace& place,
                                const EnvContext& context);

  /// Neither this nor the next waits for a host to close, which may take long.
  void give_back(std::unique_ptr<HostSet> hosts, bool is_sound);

  /// Ends the idle ones but for those of these jobs, and any that have waited for minutes. Their
  /// templates stay a moment longer.
  void keep_only(const std::set<std::string>& jobs);

 private:
  struct Idle {
    std::unique_ptr<HostSet> hosts;
    Time since;
  };

  struct Template {
    std::shared_ptr<HostTemplate> shared;
    /// Keeps the pointer in its key from being used again.
    std::shared_ptr<const Bytes> source;
    std::string job;
    Time used;
  };

  std::shared_ptr<HostTemplate> template_for(const HostPlan& plan, const std::string& job);
  HostPlan plan_for(const wire::EnvironmentT& env, const EnvContext& context);
  std::shared_ptr<const Bytes> source_of(const wire::BlobRefT& blob, const EnvContext& context);
  std::unique_ptr<HostSet> take_idle(const HostPlan& plan, const GroupPlace& place);
  /// With the mutex held.
  void close(std::shared_ptr<void> processes);

  HostingOptions options_;
  std::mutex mutex_;
  /// Oldest first.
  std::list<Idle> idle_;
  /// By all that decides what they import.
  std::map<std::string, Template> templates_;
  std::list<std::future<void>> closing_;
  /// By hash, for as long as a plan holds them.
  std::map<std::string, std::weak_ptr<const Bytes>> sources_;
};

}  // namespace rollq
