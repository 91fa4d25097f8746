#include "learner/sent_policies.h"

#include "lib/job/policies.h"
#include "lib/model/policy.h"

namespace rollq {
namespace {

std::string sent_section(const std::string& section) { return "sent/" + section; }

}  // namespace

SentPolicies::SentPolicies(const JobSettings& settings, const Checkpoint* from)
    : settings_(settings) {
  if (settings.rollout.sends_exact_policies()) return;
  for (const PolicySettings& policy : policies_of(settings)) {
    if (!policy.train) continue;
    const std::string section = policy_section(policy.name);
    sent_[section] = from == nullptr ? nullptr : make_blob(from->section(sent_section(section)));
  }
}

PolicySet SentPolicies::renew(PolicySet exact, std::int64_t updates) {
  if (sent_.empty()) return exact;
  const RolloutSettings& rollout = settings_.rollout;
  auto blob = exact.begin();
  for (const std::string& section : policy_sections(settings_, updates)) {
    if (const auto sent = sent_.find(section); sent != sent_.end()) {
      if (updates % rollout.publish_every == 0) {
        sent->second = rollout.half_precision ? make_blob(halved_policy((*blob)->content)) : *blob;
      }
      *blob = sent->second;
    }
    ++blob;
  }
  return exact;
}

void SentPolicies::save_into(Checkpoint& checkpoint) const {
  for (const auto& [section, blob] : sent_)
    checkpoint.sections[sent_section(section)] = blob->content;
}

}  // namespace rollq
