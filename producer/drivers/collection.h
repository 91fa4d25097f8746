// The job of `rollq collect`: a run's policies play episodes, which are recorded as samples are.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

struct Collection {
  /// Only its policies, and the updates that made them.
  Checkpoint policies;
  std::int64_t episodes = 0;
  /// Every policy takes its most likely action.
  bool greedy = false;
};

/// It travels as a checkpoint, in `init_from`.
Bytes encode_collection(Collection collection);

/// Throws FormatError.
Collection decode_collection(ByteView bytes);

/// How many tasks are out at once.
constexpr int kCollectionWindow = 64;

/// What a job that plays so many episodes takes from `run`. Each update is one task, which plays
/// one episode in each of `rollout.envs` environments; the last may have fewer.
JobSettings collection_job(const JobSettings& run, std::int64_t episodes, const std::string& out);

}  // namespace rollq
