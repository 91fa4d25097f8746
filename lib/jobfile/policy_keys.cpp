#include "lib/jobfile/policy_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/job/policies.h"
#include "lib/jobfile/env_keys.h"
#include "lib/jobfile/model_keys.h"
#include "lib/jobfile/policy_training.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxPolicies = 64;
constexpr std::size_t kLongestPolicyName = 32;
constexpr int kLargestPool = 64;
constexpr std::size_t kMaxAgentMappings = 64;
/// Over all agent mappings. Each is a table in a request.
constexpr std::size_t kMaxMappedAgents = 1024;
constexpr const char* kOnlyWithModel =
    "is not for a random policy, a function or a pool, which has no model of its own";

std::vector<std::string> names_of(const std::vector<PolicySettings>& policies) {
  std::vector<std::string> names(policies.size());
  std::ranges::transform(policies, names.begin(), &PolicySettings::name);
  return names;
}

std::string agent_named(const SettingValue& member) {
  if (!member.name.starts_with('"')) return member.name;
  return parse_toml("name = " + member.name, member.origin).items.at(0).text;
}

void read_agents(AgentMapping& agent_mapping, const SettingValue& table, const std::string& key) {
  const std::string takes = "a policy's name, or a list of names to draw from";
  for (const SettingValue& member : table.items) {
    const std::string name = key + "." + excerpt(member.name);
    const bool is_list = member.kind == SettingValue::Kind::list;
    if (is_list && (member.items.empty() || member.items.size() > kMaxPolicies)) {
      refuse_value(member, name, fmt::format("a list of 1 to {} names", kMaxPolicies));
    }
    std::vector<std::string>& policies = agent_mapping[agent_named(member)] = {};
    for (const SettingValue& item : is_list ? std::span(member.items) : std::span(&member, 1)) {
      const std::optional<std::string> policy = text_in(item);
      if (!policy) refuse_value(item, name, takes);
      policies.push_back(*policy);
    }
  }
}

std::string agent_mapping_toml(const AgentMapping& agent_mapping) {
  std::vector<std::string> members;
  for (const auto& [agent, policies] : agent_mapping) {
    std::vector<std::string> names(policies.size());
    std::ranges::transform(policies, names.begin(), toml_text);
    members.push_back(fmt::format(fmt::runtime(names.size() == 1 ? "{} = {}" : "{} = [{}]"),
                                  toml_text(agent), fmt::join(names, ", ")));
  }
  return fmt::format("{{ {} }}", fmt::join(members, ", "));
}

void describe_policy(SettingKeys& keys, PolicySettings& policy, const EnvSettings& env,
                     const std::filesystem::path& folder) {
  const std::string for_models = policy.has_model() ? "" : kOnlyWithModel;
  const auto for_pools = [&](Field field) {
    field.write = [&policy, write = field.write] { return policy.is_pool() ? write() : ""; };
    return field;
  };
  const auto add = [&](const char* name, Field field, std::string help) -> SettingKey& {
    return keys.add(name, std::move(field), OnResume::fixed, std::move(help));
  };
  keys.begin_table("policies." + policy.name);
  keys.add("train", policy_train_field(policy), OnResume::free,
           "With `false` it is frozen, which a resume cannot change. A table holds [keys of its "
           "own](multi-agent.md#training-settings), each fixed or not as in `[train]`.")
      .default_note = "{}; `false` for a random policy, a function or a pool";
  add("random", boolean_field(policy.random),
      "It draws uniformly at random from the legal actions.");
  keys.add("function", hosted_code_field(policy.function, env), OnResume::free,
           "Makes it a [Python function](multi-agent.md#scripted-policies) of an observation and "
           "its info, which returns an action.");
  add("versions_of", text_field(policy.versions_of, kLongestPolicyName),
      "Makes it a pool of that policy's past versions, from which each episode draws one.");
  add("every", for_pools(whole_field(policy.every, 1, 1'000'000'000)),
      "Updates between two versions of a pool.")
      .default_note = fmt::format("`{}`", policy.every);
  add("keep", for_pools(whole_field(policy.keep, 1, kLargestPool)),
      "How many of the newest a pool holds.")
      .default_note = fmt::format("`{}`", policy.keep);
  SettingKey& init = keys.add("init_from", path_field(policy.model.init_from, folder),
                              OnResume::ignored, "A run folder or checkpoint file to start from.");
  init.default_note = "`model.init_from`";
  init.barred = for_models;
  SettingKey& which =
      keys.add("init_policy", text_field(policy.init_policy, 2 * kLongestPolicyName),
               OnResume::ignored, "Which of that checkpoint's policies.");
  which.default_note = "the one of the same name, or else the only one that trained";
  which.barred = for_models;
}

void check_agent_mappings(const std::vector<AgentMapping>& agent_mappings,
                          const std::vector<std::string>& policies, const SettingKeys& keys,
                          const std::string& key) {
  std::size_t agents = 0;
  for (const AgentMapping& agent_mapping : agent_mappings) {
    agents += agent_mapping.size();
    for (const auto& [agent, names] : agent_mapping) {
      for (const std::string& name : names) {
        if (holds(policies, name)) continue;
        throw InputError(fmt::format("{}: {} gives '{}' the unknown policy '{}'; {}",
                                     keys.origin(key), key, excerpt(agent), excerpt(name),
                                     suggest(name, policies)));
      }
    }
  }
  if (agents <= kMaxMappedAgents) return;
  throw InputError(fmt::format(R"({}: {} names {} agents and the limit is {}; use "*" for most)",
                               keys.origin(key), key, agents, kMaxMappedAgents));
}

bool is_mapped(const std::vector<AgentMapping>& agent_mappings, const std::string& policy) {
  return std::ranges::any_of(agent_mappings, [&](const AgentMapping& agent_mapping) {
    return std::ranges::any_of(agent_mapping,
                               [&](const auto& one) { return holds(one.second, policy); });
  });
}

/// A policy with a model is none of these, and any other must be exactly one.
std::vector<std::string> kinds_of(const PolicySettings& policy) {
  std::vector<std::string> kinds;
  if (policy.random) kinds.emplace_back("random");
  if (policy.is_function()) kinds.emplace_back("a function");
  if (policy.is_pool()) kinds.emplace_back("a pool");
  return kinds;
}

void add_function(JobSettings& job, const PolicySettings& policy, const SettingKeys& keys) {
  if (!job.env.id.empty() && !is_python(job.env)) {
    const std::string key = fmt::format("policies.{}.function", policy.name);
    throw InputError(fmt::format(
        "{}: {} is called in the process of a Python environment, and this job has none; name its "
        "environment by env.gymnasium, env.pettingzoo or env.rllib",
        keys.origin(key), key));
  }
  job.env.policy_functions[policy.name] = policy.function;
  job.evaluation.env.policy_functions[policy.name] = policy.function;
}

void derive_policy(PolicySettings& policy, const SettingKeys& keys) {
  const std::string table = "policies." + policy.name;
  for (const std::string& key : {table + ".every", table + ".keep"}) {
    if (policy.is_pool() || !keys.stated(key)) continue;
    throw InputError(fmt::format(R"({}: {} is only for a pool; add versions_of = "POLICY")",
                                 keys.origin(key), key));
  }
  if (policy.has_model()) return derive_model_defaults(policy.model, keys, table + ".model");
  if (const std::vector<std::string> kinds = kinds_of(policy); kinds.size() > 1) {
    throw InputError(fmt::format("{}: {} cannot be both {} and {}; remove one of the keys",
                                 keys.origin(table), table, kinds[0], kinds[1]));
  }
  if (policy.train && keys.stated(table + ".train")) {
    throw InputError(fmt::format("{}: {} has no model of its own to train; remove the key train",
                                 keys.origin(table + ".train"), table));
  }
  policy.train = false;
}

void check_policies(const JobSettings& job, const SettingKeys& keys) {
  std::vector<std::string> trained;
  for (const PolicySettings& policy : job.policies) {
    if (policy.train) trained.push_back(policy.name);
  }
  const auto refuse = [&](const std::string& table, const std::string& problem) {
    throw InputError(fmt::format("{}: {}", keys.origin(table), problem));
  };
  if (trained.empty()) refuse("policies", "no policy trains; add one, or set train = true in one");
  if (job.policies.size() > 1 && job.agents.empty()) {
    refuse("policies",
           R"(with several policies, say who plays whom in [agents], such as player_0 = ")" +
               trained.front() + "\"");
  }
  for (const PolicySettings& policy : job.policies) {
    const std::string table = "policies." + policy.name;
    if (policy.is_pool() && !holds(trained, policy.versions_of)) {
      refuse(table, fmt::format("{}.versions_of must name a policy that trains; {}", table,
                                suggest(policy.versions_of, trained)));
    }
    const bool needs_seat = policy.train || (policy.has_model() && policy.model.init_from.empty());
    if (needs_seat && !is_mapped(training_agents(job), policy.name)) {
      refuse(table, fmt::format("no agent plays the policy '{}'; give it one in [agents]{}",
                                policy.name, policy.train ? "" : ", or give it an init_from"));
    }
  }
}

}  // namespace

std::vector<PolicySettings> policies_named_in(const std::vector<SettingValue>& layers) {
  std::set<std::string> names;
  for (const SettingValue& layer : layers) {
    const auto table = std::ranges::find(layer.items, "policies", &SettingValue::name);
    if (table == layer.items.end()) continue;
    const std::string advice = "write [policies.NAME] for each";
    if (table->kind != SettingValue::Kind::table || table->items.empty()) {
      refuse_value(*table, "policies", "a table for each policy", advice);
    }
    for (const SettingValue& policy : table->items) {
      const std::string key = "policies." + excerpt(policy.name);
      if (policy.kind != SettingValue::Kind::table) refuse_value(policy, key, "a table", advice);
      names.insert(policy.name);
      if (!is_word(policy.name) || policy.name.size() > kLongestPolicyName) {
        throw InputError(fmt::format("{}: {}: a policy's name is up to {} letters, digits, - and _",
                                     policy.origin, key, kLongestPolicyName));
      }
      if (names.size() <= kMaxPolicies) continue;
      throw InputError(
          fmt::format("{}: a job has at most {} policies", policy.origin, kMaxPolicies));
    }
  }
  std::vector<PolicySettings> policies;
  policies.reserve(names.size());
  for (const std::string& name : names) policies.push_back({name});
  return policies;
}

Field agent_mappings_field(std::vector<AgentMapping>& target) {
  const std::string takes =
      fmt::format("a table of agents and their policies, or a list of up to {}", kMaxAgentMappings);
  return {
      takes,
      [&target, takes](const SettingValue& value, const std::string& key) {
        if (value.partial) {
          if (target.empty()) target.emplace_back();
          for (AgentMapping& agent_mapping : target) read_agents(agent_mapping, value, key);
          return;
        }
        const bool is_list = value.kind == SettingValue::Kind::list;
        if (is_list && value.items.size() > kMaxAgentMappings) refuse_value(value, key, takes);
        target.clear();
        for (const SettingValue& one : is_list ? std::span(value.items) : std::span(&value, 1)) {
          if (one.kind != SettingValue::Kind::table) refuse_value(one, key, takes);
          if (!one.items.empty()) read_agents(target.emplace_back(), one, key);
        }
      },
      [&target] {
        std::vector<std::string> tables(target.size());
        std::ranges::transform(target, tables.begin(), agent_mapping_toml);
        if (tables.size() <= 1) return tables.empty() ? "{}" : tables.front();
        return fmt::format("[{}]", fmt::join(tables, ", "));
      }};
}

void describe_policies(SettingKeys& keys, JobSettings& job, const std::filesystem::path& folder) {
  for (PolicySettings& policy : job.policies) {
    describe_policy(keys, policy, job.env, folder);
    if (!policy.has_model()) {
      keys.add("model", {.write = [] { return std::string(); }}, OnResume::ignored, "").barred =
          kOnlyWithModel;
      continue;
    }
    keys.begin_table(fmt::format("policies.{}.model", policy.name));
    describe_model(keys, policy.model, folder);
  }
}

void derive_policies(JobSettings& job, const SettingKeys& keys) {
  for (PolicySettings& policy : job.policies) {
    derive_policy(policy, keys);
    if (policy.is_function()) add_function(job, policy, keys);
  }
  const std::vector<std::string> names = names_of(policies_of(job));
  check_agent_mappings(job.agents, names, keys, "agents");
  check_agent_mappings(job.evaluation.agents, names, keys, "evaluation.agents");
  if (!job.policies.empty()) return check_policies(job, keys);
  if (is_mapped(training_agents(job), names.front())) return;
  throw InputError(fmt::format("{}: no agent plays the job's policy; give one \"{}\" in [agents]",
                               keys.origin("agents"), names.front()));
}

void check_same_policies(const JobSettings& before, const JobSettings& now) {
  const auto kinds = [](const JobSettings& job) {
    std::vector<std::string> texts;
    texts.reserve(job.policies.size());
    for (const PolicySettings& policy : job.policies) {
      const std::string kind = policy.has_model() ? "frozen" : kinds_of(policy).front();
      texts.push_back(policy.train ? policy.name : fmt::format("{} ({})", policy.name, kind));
    }
    return fmt::format("[{}]", fmt::join(texts, ", "));
  };
  if (kinds(before) == kinds(now)) return;
  throw InputError(fmt::format(
      "a resumed run cannot change its policies: they were {} and are now {}. Put them back, or "
      "start a new run with init_from",
      kinds(before), kinds(now)));
}

std::string policy_manual() {
  PolicySettings policy{"NAME"};
  const EnvSettings env;
  SettingKeys keys;
  describe_policy(keys, policy, env, {});
  keys.add("model", {"a table of the keys of `[model]`", {}, [] { return "{}"; }}, OnResume::fixed,
           "Laid over `[model]` for this policy.");
  return keys.manual();
}

}  // namespace rollq
