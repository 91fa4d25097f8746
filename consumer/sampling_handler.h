// The worker's handler of rollouts, evaluations and descriptions.
#pragma once

#include "consumer/gpu_gate.h"
#include "consumer/pinned_lanes.h"
#include "consumer/policy_cache.h"
#include "consumer/task_retries.h"

namespace rollq {

/// Runs rollouts and evaluations, and describes environments.
class SamplingHandler : public Handler {
 public:
  explicit SamplingHandler(HostingOptions hosting = {}) : factory_(std::move(hosting)) {}

  Bytes run(const wire::TaskT& task, TaskContext& context) override;
  void keep_only(const std::set<std::string>& tokens) override { pinned_.keep_only(tokens); }
  void keep_jobs(const std::set<std::string>& jobs) override;
  void rest() override;

 private:
  Bytes attempt(const wire::TaskT& task, TaskContext& context, const EnvContext& env_context);

  template <class Request, class Work>
  Bytes with_policies(const wire::TaskT& task, const Request& request, TaskContext& context,
                      const EnvContext& env_context, const Work& work);

  EnvFactory factory_;
  PolicyCache policies_;
  PinnedLanes pinned_;
  TaskRetries retries_;
  GpuGate gate_;
};

}  // namespace rollq
