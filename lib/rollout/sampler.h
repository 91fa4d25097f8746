// Runs policies in environments. These functions are pure, timings aside, so running one twice or
// on another worker gives the same bytes. A fragment says if something kept it from being so.
#pragma once

#include <functional>

#include "lib/hosted/env_factory.h"
#include "lib/model/trainer.h"
#include "lib/rollout/rebuild.h"
#include "schema/evaluation_generated.h"
#include "schema/fragment_generated.h"
#include "schema/rollout_generated.h"

namespace rollq {

/// Requests past these limits are refused. With complete_episodes the number of rows is not known
/// in advance, and a rollout throws Error as soon as it has too many.
constexpr std::int64_t kMaxFragmentRows = std::int64_t{1} << 22;
constexpr std::int64_t kMaxEvaluationEpisodes = 1'000'000;

/// An evaluation plays its episodes in no more hosted environments than this.
constexpr int kHostedEvaluationEnvs = 16;

/// Called after each step of the group. It may throw to abandon the work.
using OnStep = std::function<void()>;

struct SamplingTools {
  /// The task's blobs, as far as the request's policy mapping names them.
  std::span<const LoadedPolicy> policies;
  OnStep on_step;
  /// Only hosted environments need these.
  EnvFactory* factory = nullptr;
  EnvContext context;
  /// Only a request with `learning` needs it: a trainer of the model at that place in `policies`.
  std::function<Trainer&(std::size_t)> trainer_of;
  /// True if half of the hosted environments step while actions are chosen for the other half.
  bool double_buffering = false;
  /// The calling thread's DeviceUse::seconds. Empty for none.
  std::function<double()> device_seconds;
  /// Takes the place of `on_step` while a pinned lane is rebuilt.
  OnRebuild on_rebuild;
  /// What the actors compute with, for the fragment.
  Platform platform;
};

/// What a worker keeps of a pinned lane from one task to the next.
struct KeptLane {
  std::optional<LiveGroup> live;
  /// What its last rollout here left. For a request with any other, the environments are rebuilt.
  LaneState state;
};

/// Each throws FormatError for a request that is out of range or does not fit its policies, and
/// Error, naming field and step, if an environment or policy gives NaN. `kept` then has no
/// environments. A lane that must be rebuilt throws UnavailableError if its history is not at hand.
wire::FragmentT run_rollout(const wire::RolloutT& request, const SamplingTools& tools,
                            KeptLane* kept = nullptr);

/// Exactly `request.episodes` whole episodes, whatever their lengths; no rows and no lane state.
/// With an evaluation function, its metrics and no episodes.
wire::FragmentT run_evaluation(const wire::EvaluationT& request, const SamplingTools& tools);

/// These two do the same for a built-in environment and one policy, which `actor` has loaded.
wire::FragmentT run_rollout(const wire::RolloutT& request, const Policy& policy, Actor& actor,
                            const OnStep& on_step);
wire::FragmentT run_evaluation(const wire::EvaluationT& request, const Policy& policy, Actor& actor,
                               const OnStep& on_step);

/// What a task's environments are set to: the normalizers of a policy that has a seat, and of one
/// that trains before any other. They depend on the task alone.
Normalizers normalizers_of_task(const PolicyMapping& mapping,
                                std::span<const LoadedPolicy> policies);

/// How many of a task's blobs are policies.
std::size_t policies_in(const wire::PolicyMappingT* policy_mapping);

}  // namespace rollq
