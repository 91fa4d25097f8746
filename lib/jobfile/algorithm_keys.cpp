#include "lib/jobfile/algorithm_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

namespace rollq {
namespace {

/// Named without their table, unless `table` is given.
SettingKeys own_keys(const AlgorithmRules& rules, JobSettings& job, const char* table = nullptr) {
  SettingKeys keys;
  if (table != nullptr) keys.begin_table(table);
  if (rules.describe != nullptr) rules.describe(keys, job);
  return keys;
}

SettingKey& add_copy(SettingKeys& keys, const SettingKey& key) {
  SettingKey& copy = keys.add(key.name, key.field, key.on_resume, key.help);
  copy.default_note = key.default_note;
  copy.barred = key.barred;
  return copy;
}

bool is_unused(const std::string& key, const AlgorithmRules& rules) {
  return std::ranges::any_of(rules.unused, [&](const std::string& name) {
    return key == name || key.starts_with(name + ".") ||
           (name.starts_with("model.") && key.ends_with("." + name));
  });
}

}  // namespace

AlgorithmKind algorithm_named_in(const std::vector<SettingValue>& layers) {
  AlgorithmKind algorithm = AlgorithmKind::ppo;
  for (const SettingValue& layer : layers) {
    const auto value = std::ranges::find(layer.items, "algorithm", &SettingValue::name);
    if (value == layer.items.end()) continue;
    enum_field(algorithm, algorithm_names()).read(*value, "algorithm");
  }
  return algorithm;
}

void describe_algorithms(SettingKeys& keys, JobSettings& job) {
  const AlgorithmRules& rules = rules_of(job.algorithm);
  std::map<std::string, std::pair<SettingKey, std::vector<std::string>>> others;
  for (const AlgorithmKind other : all_algorithms()) {
    const SettingKeys theirs = own_keys(rules_of(other), job);
    for (const SettingKey& key : theirs.all()) {
      auto& [first, owners] = others[key.name];
      if (owners.empty()) first = key;
      owners.push_back(toml_text(rules_of(other).name));
    }
  }
  const SettingKeys own = own_keys(rules, job);
  for (const SettingKey& key : own.all()) {
    add_copy(keys, key);
    others.erase(key.name);
  }
  for (const auto& [name, other] : others) {
    SettingKey& key = add_copy(keys, other.first);
    key.on_resume = OnResume::ignored;
    key.barred = fmt::format(R"(is only for algorithm {}, and this job's is "{}"; remove the key)",
                             fmt::join(other.second, " or "), rules.name);
  }
}

SettingKeys without_unused(const SettingKeys& keys, const AlgorithmRules& rules) {
  SettingKeys fitted;
  for (const SettingKey& key : keys.all()) {
    SettingKey& copy = add_copy(fitted, key);
    if (!is_unused(key.name, rules)) continue;
    copy.barred = fmt::format(R"(means nothing to algorithm "{}"; remove the key)", rules.name);
  }
  return fitted;
}

std::string algorithm_manual(JobSettings& defaults, const SettingKeys& shared,
                             const SettingKeys& usual) {
  const AlgorithmRules& rules = rules_of(defaults.algorithm);
  std::string text = fmt::format("\n### For `{}`\n\n{}\n", rules.name, rules.summary);
  std::vector<std::string> changed;
  for (const SettingKey& key : shared.all()) {
    const std::string value = key.field.write();
    if (key.name == "algorithm" || value == usual.value(key.name)) continue;
    changed.push_back(fmt::format("`{} = {}`", key.name, value));
  }
  if (!changed.empty()) text += fmt::format("Its own defaults: {}.\n", fmt::join(changed, ", "));
  if (!rules.unused.empty()) {
    text += fmt::format("It does not take `{}`.\n", fmt::join(rules.unused, "`, `"));
  }
  // Without the heading of [train].
  const std::string table = own_keys(rules, defaults, "train").manual();
  return table.empty() ? text : text + table.substr(table.find("\n|"));
}

}  // namespace rollq
