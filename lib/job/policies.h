// What follows from a job's policies and agent mappings, whether it states them or not.
#pragma once

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// The policies of [policies] by name, or else one that is called kDefaultPolicy; then
/// kRandomPolicy.
std::vector<PolicySettings> policies_of(const JobSettings& job);

/// Whether the model of some policy is so.
bool any_model(const JobSettings& job, bool (*is_so)(const ModelSettings&));

/// The job's [train], with the keys of [policies.NAME.train] laid over it.
struct PolicyTraining {
  TrainSettings train;
  AlgorithmChoice algorithm;
  /// Those keys alone, as an inline table of TOML. The others go on following the job's.
  std::string toml;
};

/// The job as the algorithm of one policy sees it: with that policy's model and keys of [train],
/// and a seed of its own.
JobSettings job_of_policy(const JobSettings& job, const PolicySettings& policy);

/// The limit in bytes, since a checkpoint is one FlatBuffer, and those end at 2 GiB.
constexpr double kLargestCheckpoint = 1500e6;

/// A checkpoint has each weight that trains with Adam's two moments.
constexpr int kTrainedCopies = 3;

/// A checkpoint also has the actor as published, as sent if that differs, and for each batch under
/// way.
inline int acting_copies(const RolloutSettings& rollout) {
  return rollout.lag + (rollout.sends_exact_policies() ? 2 : 3);
}

/// A policy, or a place in a pool.
struct PolicySlot {
  std::string policy;
  /// Where a checkpoint holds it. Empty if it has no weights.
  std::string section;
  bool trains = false;
  /// In a pool: 1 for the newest version.
  int age = 0;
  bool is_vacant = false;
  bool is_function = false;
};

/// As they stand after so many updates. Their number and order never change.
std::vector<PolicySlot> policy_slots(const JobSettings& job, std::int64_t updates);

/// The sections of those slots that have one: a task's policies, in order.
std::vector<std::string> policy_sections(const JobSettings& job, std::int64_t updates);

/// Neither is ever empty.
std::vector<AgentMapping> training_agents(const JobSettings& job);
std::vector<AgentMapping> evaluation_agents(const JobSettings& job);

/// The key of a learning rate that some policy trains with and that is 0 by now, or nothing.
std::string key_of_zero_lr(const JobSettings& job, std::int64_t steps);

/// For errors: the key that says what the policy starts from.
std::string init_from_key(const JobSettings& job, const PolicySettings& policy);

}  // namespace rollq
