// The keys of [policies.NAME], and of the tables that seat them.
#pragma once

#include <filesystem>

#include "lib/core/settings.h"
#include "lib/job/job_settings.h"

namespace rollq {

/// One with default settings for each [policies.NAME] that a layer has, by name. Throws InputError.
std::vector<PolicySettings> policies_named_in(const std::vector<SettingValue>& layers);

/// A table of agents, or a list of such tables. --set may change one agent in each.
Field agent_mappings_field(std::vector<AgentMapping>& target);

/// A table for each of the job's policies, with the keys that its kind lacks barred.
void describe_policies(SettingKeys& keys, JobSettings& job, const std::filesystem::path& folder);

/// Once `keys` have been read: fills in what follows from other keys, and throws InputError for
/// policies and agent mappings that do not go together.
void derive_policies(JobSettings& job, const SettingKeys& keys);

/// Throws InputError unless both have the same policies.
void check_same_policies(const JobSettings& before, const JobSettings& now);

/// The key table of [policies.NAME].
std::string policy_manual();

}  // namespace rollq
