#include "lib/jobfile/init_from.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/job/policies.h"
#include "lib/job/saved_spaces.h"
#include "lib/jobfile/job_file.h"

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

std::optional<Checkpoint> read_init_from(const JobSettings& job) {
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

}  // namespace rollq
