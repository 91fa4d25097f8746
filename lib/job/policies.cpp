#include "lib/job/policies.h"

#include <fmt/format.h>

#include <cstring>

#include "lib/core/hash.h"
#include "lib/core/random.h"
#include "lib/model/policy.h"

namespace rollq {

std::vector<PolicySettings> policies_of(const JobSettings& job) {
  std::vector<PolicySettings> policies = job.policies;
  if (policies.empty()) policies.push_back({.name = kDefaultPolicy, .model = job.model});
  if (std::ranges::count(policies, kRandomPolicy, &PolicySettings::name) == 0) {
    policies.push_back({.name = kRandomPolicy, .train = false, .random = true});
  }
  return policies;
}

bool any_model(const JobSettings& job, bool (*is_so)(const ModelSettings&)) {
  return std::ranges::any_of(policies_of(job), [&](const PolicySettings& policy) {
    return policy.has_model() && is_so(policy.model);
  });
}

JobSettings job_of_policy(const JobSettings& job, const PolicySettings& policy) {
  JobSettings own = job;
  own.model = policy.model;
  if (policy.training) {
    own.train = policy.training->train;
    own.algorithm = policy.training->algorithm;
  }
  if (policy.name == kDefaultPolicy) return own;
  std::uint64_t name = 0;
  std::memcpy(&name, sha256(bytes_of(policy.name)).data(), sizeof name);
  own.seed = static_cast<std::int64_t>(
      derive_key(static_cast<std::uint64_t>(job.seed), Purpose::weights, name) >> 1);
  return own;
}

std::vector<PolicySlot> policy_slots(const JobSettings& job, std::int64_t updates) {
  std::vector<PolicySlot> slots;
  for (const PolicySettings& policy : policies_of(job)) {
    if (!policy.is_pool()) {
      slots.push_back({.policy = policy.name,
                       .section = policy.has_model() ? policy_section(policy.name) : "",
                       .trains = policy.train,
                       .is_function = policy.is_function()});
      continue;
    }
    // Version n goes to place n modulo `keep`, and the first weights are version 0.
    const std::int64_t newest = updates / policy.every;
    for (int place = 0; place < policy.keep; ++place) {
      PolicySlot& slot = slots.emplace_back(PolicySlot{policy.name});
      slot.is_vacant = place > newest;
      if (slot.is_vacant) continue;
      slot.section = policy_section(fmt::format("{}/{}", policy.name, place));
      slot.age = static_cast<int>((newest - place) % policy.keep) + 1;
    }
  }
  return slots;
}

std::vector<std::string> policy_sections(const JobSettings& job, std::int64_t updates) {
  std::vector<std::string> sections;
  for (PolicySlot& slot : policy_slots(job, updates)) {
    if (!slot.section.empty()) sections.push_back(std::move(slot.section));
  }
  return sections;
}

std::vector<AgentMapping> training_agents(const JobSettings& job) {
  if (!job.agents.empty()) return job.agents;
  return {AgentMapping{{"*", {job.policies.empty() ? kDefaultPolicy : job.policies.front().name}}}};
}

std::vector<AgentMapping> evaluation_agents(const JobSettings& job) {
  std::vector<AgentMapping> training = training_agents(job);
  if (job.evaluation.agents.empty()) return training;
  std::vector<AgentMapping> agent_mappings = job.evaluation.agents;
  for (AgentMapping& agent_mapping : agent_mappings) {
    if (!agent_mapping.contains("*"))
      agent_mapping.insert(training.front().begin(), training.front().end());
  }
  return agent_mappings;
}

std::string key_of_zero_lr(const JobSettings& job, std::int64_t steps) {
  const bool is_zero = job.train.lr.at(steps) == 0;
  for (const PolicySettings& policy : job.policies) {
    if (policy.training && policy.training->train.lr.at(steps) == 0) {
      return fmt::format("policies.{}.train.lr", policy.name);
    }
    if (policy.train && !policy.training && is_zero) return "train.lr";
  }
  return job.policies.empty() && is_zero ? "train.lr" : "";
}

std::string init_from_key(const JobSettings& job, const PolicySettings& policy) {
  return job.policies.empty() ? "model.init_from"
                              : fmt::format("policies.{}.init_from", policy.name);
}

}  // namespace rollq
