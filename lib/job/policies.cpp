#include "lib/job/policies.h"

#include <fmt/format.h>

#include <cstring>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/nearest.h"
#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/job/job_file.h"
#include "lib/job/saved_spaces.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

std::vector<std::string> names_under(const Checkpoint& checkpoint, const std::string& prefix) {
  std::vector<std::string> names;
  for (const auto& [section, data] : checkpoint.sections) {
    if (section.starts_with(prefix)) names.push_back(section.substr(prefix.size()));
  }
  return names;
}

std::string policy_to_start_from(const CheckpointFile& file, const PolicySettings& policy) {
  const std::vector<std::string> trained = names_under(file.checkpoint, algorithm_section(""));
  // Only a policy that trained has left its critic and filter behind.
  const std::vector<std::string> usable =
      policy.train ? trained : names_under(file.checkpoint, policy_section(""));
  const std::string& wanted = policy.init_policy.empty() ? policy.name : policy.init_policy;
  if (holds(usable, wanted)) return wanted;
  if (policy.init_policy.empty() && trained.size() == 1) return trained.front();
  throw InputError(fmt::format(
      "{} has no {}policy '{}'; {}. Choose one with policies.{}.init_policy", file.path.string(),
      policy.train ? "trained " : "", wanted, suggest(wanted, usable), policy.name));
}

}  // namespace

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
      slots.push_back(
          {policy.name, policy.random ? "" : policy_section(policy.name), policy.train});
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

std::vector<Seating> training_seatings(const JobSettings& job) {
  if (!job.agents.empty()) return job.agents;
  return {Seating{{"*", {job.policies.empty() ? kDefaultPolicy : job.policies.front().name}}}};
}

std::vector<Seating> evaluation_seatings(const JobSettings& job) {
  std::vector<Seating> training = training_seatings(job);
  if (job.evaluation.agents.empty()) return training;
  std::vector<Seating> seatings = job.evaluation.agents;
  for (Seating& seating : seatings) {
    if (!seating.contains("*")) seating.insert(training.front().begin(), training.front().end());
  }
  return seatings;
}

std::optional<Checkpoint> starting_weights(const JobSettings& job) {
  std::optional<Checkpoint> start;
  for (const PolicySettings& policy : policies_of(job)) {
    if (!policy.has_model() || policy.model.init_from.empty()) continue;
    if (!start) start.emplace();
    try {
      const CheckpointFile file = read_checkpoint(policy.model.init_from);
      const std::string name = policy_to_start_from(file, policy);
      const Checkpoint& from = file.checkpoint;
      start->sections[policy_section(policy.name)] = from.section(policy_section(name));
      if (from.sections.contains(kSpecSection)) {
        const bool from_logs = is_offline(parse_stored_job(from.settings, file.path.string()));
        start->sections[learnt_spec_section(policy.name, from_logs)] = from.section(kSpecSection);
      }
      if (!policy.train) continue;
      start->sections[algorithm_section(policy.name)] = from.section(algorithm_section(name));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", init_from_key(job, policy), error.what()));
    }
  }
  return start;
}

std::string init_from_key(const JobSettings& job, const PolicySettings& policy) {
  return job.policies.empty() ? "model.init_from"
                              : fmt::format("policies.{}.init_from", policy.name);
}

}  // namespace rollq
