#include "lib/jobfile/policy_training.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "lib/core/error.h"
#include "lib/core/settings.h"
#include "lib/core/text.h"
#include "lib/env/registry.h"
#include "lib/job/key_checker.h"
#include "lib/job/policies.h"
#include "lib/jobfile/job_keys.h"
#include "lib/jobfile/schedules.h"

namespace rollq {
namespace {

/// Of the keys that all algorithms share, only these are read by nothing but a policy's own update.
constexpr std::array<std::string_view, 5> kOptimizerKeys{"train.lr", "train.critic_lr",
                                                         "train.adam_epsilon", "train.weight_decay",
                                                         "train.max_gradient_norm"};
constexpr std::array<std::string_view, 4> kObjectiveKeys{
    "train.gamma", "train.entropy", "train.reward_scale", "train.normalize_rewards"};

/// Empty if a policy may have its own. `of_algorithm` are the keys that only its algorithm has.
std::string why_shared(const std::string& key, const JobSettings& job,
                       const SettingKeys& of_algorithm) {
  if (holds(kOptimizerKeys, key)) return "";
  if (!holds(kObjectiveKeys, key) &&
      std::ranges::count(of_algorithm.all(), key, &SettingKey::name) == 0) {
    return "it belongs to the learner that trains them all";
  }
  return job.algorithm->needs().worker_gradients ? "workers compute all their gradients alike" : "";
}

/// The keys of [train], bound to `own` and named as the policy's.
SettingKeys keys_of_policy(JobSettings& own, const std::string& policy) {
  SettingKeys of_algorithm;
  of_algorithm.begin_table("train");
  own.algorithm->describe(of_algorithm);
  const SettingKeys all = job_keys(own);
  SettingKeys keys;
  keys.begin_table("policies." + policy);
  for (const SettingKey& key : all.all()) {
    if (!key.name.starts_with("train.")) continue;
    std::string& barred = keys.add(key.name, key.field, key.on_resume, key.help).barred;
    barred = key.barred;
    const std::string why = why_shared(key.name, own, of_algorithm);
    if (!barred.empty() || why.empty()) continue;
    barred = fmt::format("cannot differ between policies, since {}; state it under [train]", why);
  }
  return keys;
}

const SettingValue* member_named(const SettingValue* table, const std::string& name) {
  if (table == nullptr) return nullptr;
  const auto found = std::ranges::find(table->items, name, &SettingValue::name);
  return found == table->items.end() ? nullptr : &*found;
}

/// In the order of their layers. A true or false takes back all those before it.
std::vector<SettingValue> train_tables_of(const std::string& policy,
                                          const std::vector<SettingValue>& layers) {
  std::vector<SettingValue> tables;
  for (const SettingValue& layer : layers) {
    const SettingValue* train =
        member_named(member_named(member_named(&layer, "policies"), policy), "train");
    if (train == nullptr) continue;
    if (train->kind != SettingValue::Kind::table) tables.clear();
    if (!train->items.empty()) tables.push_back(*train);
  }
  return tables;
}

SettingValue table_around(const SettingValue& member, const std::string& name = "") {
  return {.name = name, .origin = member.origin, .items = {member}};
}

std::string stated_as_toml(const SettingKeys& keys) {
  std::vector<std::string> members;
  for (const SettingKey& key : keys.all()) {
    if (!keys.stated(key.name)) continue;
    // An optional key that is unset writes nothing, and here it must still override the job's.
    const std::string value = key.field.write();
    members.push_back(fmt::format("{} = {}", key.name.substr(key.name.rfind('.') + 1),
                                  value.empty() ? R"("none")" : value));
  }
  return fmt::format("{{ {} }}", fmt::join(members, ", "));
}

/// The rules that span several keys. `tables` have been read into `own` already.
void check_policy_job(JobSettings own, const std::vector<SettingValue>& tables,
                      const std::string& source) {
  SettingKeys keys = job_keys(own);
  // They are read once more, so that an error can say where each stands.
  for (const SettingValue& table : tables) keys.read(table_around(table));
  const KeyChecker check(keys, source, "as the job has it");
  own.algorithm->check(own, check);
  if (is_hosted(own.env)) return;
  for (const Seat& seat : env_spec(own.env).seats) own.algorithm->check_seat(own, seat, check);
}

PolicyTraining training_of(const JobSettings& job, const PolicySettings& policy,
                           const std::vector<SettingValue>& tables, const std::string& source) {
  JobSettings own = job_of_policy(job, policy);
  SettingKeys keys = keys_of_policy(own, policy.name);
  for (const SettingValue& table : tables) {
    keys.read(table_around(table_around(table_around(table, policy.name), "policies")));
  }
  stretch_schedules(own);
  const KeyChecker check(keys, source, "");
  for (const auto& [key, schedule] : schedules_of(own)) {
    check.schedule(fmt::format("policies.{}.{}", policy.name, key), *schedule);
  }
  check_policy_job(own, tables, fmt::format("{}: for the policy '{}'", source, policy.name));
  return {own.train, own.algorithm, stated_as_toml(keys)};
}

}  // namespace

Field policy_train_field(PolicySettings& policy) {
  const std::string takes = "true or false, or a table of keys of `[train]`";
  return {takes,
          [&policy](const SettingValue& value, const std::string& key) {
            if (value.kind != SettingValue::Kind::table) {
              return boolean_field(policy.train).read(value, key);
            }
            if (value.partial && !policy.train) {
              throw InputError(fmt::format(
                  "{}: the policy '{}' does not train, so it takes no keys of [train]; remove the "
                  "key, or first set {} to true",
                  value.origin, policy.name, key));
            }
            policy.train = true;
          },
          [&policy] {
            return policy.training ? policy.training->toml : boolean_field(policy.train).write();
          }};
}

void read_policy_training(JobSettings& job, const std::vector<SettingValue>& layers,
                          const std::string& source) {
  for (PolicySettings& policy : job.policies) {
    const std::vector<SettingValue> tables = train_tables_of(policy.name, layers);
    if (tables.empty()) continue;
    policy.training = std::make_shared<PolicyTraining>(training_of(job, policy, tables, source));
  }
}

void check_fixed_policy_training(const JobSettings& before, const JobSettings& now) {
  for (std::size_t i = 0; i < before.policies.size(); ++i) {
    const PolicySettings& was = before.policies[i];
    const PolicySettings& is = now.policies.at(i);
    if (!was.training && !is.training) continue;
    JobSettings bound_before = job_of_policy(before, was);
    JobSettings bound_now = job_of_policy(now, is);
    check_fixed_keys(keys_of_policy(bound_before, was.name), keys_of_policy(bound_now, is.name));
  }
}

}  // namespace rollq
